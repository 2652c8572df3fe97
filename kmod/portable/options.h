/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The option string: the one way to describe a run. */
#ifndef _KRP_OPTIONS_H
#define _KRP_OPTIONS_H

#include "spec.h"

/* Parses and checks @len bytes, which need no NUL. @failure must be zeroed. */
int krp_options_parse(struct krp_spec *spec, const char *string, size_t len,
		      enum krp_engine engine, struct krp_failure *failure);

/* The string that gives @spec again. */
void krp_options_format(struct krp_text *text, const struct krp_spec *spec);

#endif
