// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* As an atomic64_t it was set only on demand, by a function that modules cannot call. */
#include <net/net_namespace.h>

static_assert(__same_type(init_net.net_cookie, u64));
