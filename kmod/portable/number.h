/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Numbers as people type them. Each returns 0, -EINVAL or -ERANGE. */
#ifndef _KRP_NUMBER_H
#define _KRP_NUMBER_H

#include "base.h"

int krp_parse_number(const char *s, u64 *value);
int krp_parse_size(const char *s, u64 *bytes);
int krp_parse_seconds(const char *s, u64 *ms);

#endif
