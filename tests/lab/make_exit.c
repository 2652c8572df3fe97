// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A plugin that gives GNU make the function $(exit STATUS). By itself make turns every
 * failure into 2, and git bisect would call a kernel bad that only does not build.
 */
#include <gnumake.h>
#include <stdlib.h>

int plugin_is_GPL_compatible;

static char *leave(const char *name, unsigned int argc, char **argv)
{
	exit(atoi(argv[0]));
}

int make_exit_gmk_setup(const gmk_floc *where)
{
	gmk_add_function("exit", leave, 1, 1, GMK_FUNC_DEFAULT);
	return 1;
}
