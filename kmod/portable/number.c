// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "number.h"

static unsigned int digit_value(u8 c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 0x20;
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : 16;
}

/* kstrtoull() allows no suffix, and neither simple_strtoull() nor libc is strict. */
static int take_digits(const char **s, unsigned int base, u64 *value)
{
	const char *start = *s;

	for (*value = 0; digit_value(**s) < base; (*s)++)
		if (check_mul_overflow(*value, (u64)base, value) ||
		    check_add_overflow(*value, (u64)digit_value(**s), value))
			return -ERANGE;
	return *s == start ? -EINVAL : 0;
}

/* As in C and in krping, 0x starts hexadecimal and 0 starts octal. */
static int take_number(const char **s, u64 *value)
{
	if (**s == '+')
		(*s)++;
	if (strncasecmp(*s, "0x", 2))
		return take_digits(s, **s == '0' ? 8 : 10, value);
	*s += 2;
	return take_digits(s, 16, value);
}

int krp_parse_number(const char *s, u64 *value)
{
	int ret = take_number(&s, value);

	return !ret && *s ? -EINVAL : ret;
}

/* 64K, 64k, 64KB and 64 KiB are all 65536. */
int krp_parse_size(const char *s, u64 *bytes)
{
	static const char units[] = "kmg";
	int ret = take_number(&s, bytes);
	const char *unit;

	if (ret)
		return ret;
	while (*s == ' ')
		s++;
	unit = *s ? strchr(units, tolower((u8)*s)) : NULL;
	if (unit) {
		if (check_mul_overflow(*bytes, (u64)BIT_ULL(10 * (unit - units + 1)), bytes))
			return -ERANGE;
		if (!strcasecmp(++s, "ib"))
			return 0;
	}
	return !*s || !strcasecmp(s, "b") ? 0 : -EINVAL;
}

/* 2, 0.5 and 30s; no finer than a millisecond. */
int krp_parse_seconds(const char *s, u64 *ms)
{
	u64 whole = 0, fraction = 0, scale;
	int ret;

	if (s[0] != '.' || digit_value(s[1]) > 9) {
		ret = take_digits(&s, 10, &whole);
		if (ret)
			return ret;
	}
	if (*s == '.')
		for (s++, scale = 100; digit_value(*s) < 10; s++, scale = (u32)scale / 10) {
			if (!scale && *s != '0')
				return -EINVAL;
			fraction += scale * digit_value(*s);
		}
	if (*s && strcmp(s, "s"))
		return -EINVAL;
	if (check_mul_overflow(whole, (u64)MSEC_PER_SEC, ms) ||
	    check_add_overflow(*ms, fraction, ms))
		return -ERANGE;
	return 0;
}
