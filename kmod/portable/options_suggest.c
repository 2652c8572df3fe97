// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What somebody may have meant by a word that is no option. */
#include "option_table.h"

/* In half edits, so that a part of a name ranks between one edit and two. */
static unsigned int distance(const char *typed, const char *known)
{
	unsigned int edits = 2 * krp_edit_distance(typed, known);
	size_t len = strlen(typed), known_len = strlen(known);

	/* "val", "mode" and "address" are nearer than their edits suggest. */
	if (len > 2 && !strncasecmp(typed, known, len))
		return min_t(unsigned int, edits, 3);
	if ((len > 3 && strstr(known, typed)) || !strncasecmp(typed, known, known_len))
		return min_t(unsigned int, edits, 4);
	return edits;
}

/* A value without its option, such as fastreg or read. */
static bool suggest_value(struct krp_text *next, const char *word)
{
	enum krp_mode mode = krp_mode_by_name(word);
	const struct krp_option *opt;
	size_t i;

	if (mode) {
		krp_text_add(next, "did you mean mem_mode=%s?", krp_modes[mode].name);
		return true;
	}
	for (opt = krp_options; opt->name; opt++)
		for (i = 0; i < ARRAY_SIZE(opt->choices); i++)
			if (opt->choices[i] && !strcasecmp(word, opt->choices[i])) {
				krp_text_add(next, "did you mean %s=%s?", opt->name,
					     opt->choices[i]);
				return true;
			}
	return false;
}

void krp_option_suggest(struct krp_text *next, const char *word)
{
	const struct krp_option *opt, *best = krp_options;
	unsigned int least = ~0U;
	const char *equals;
	size_t i;

	if (strpbrk(word, " \t\r\n;")) {
		krp_text_add(next, "put commas between options");
		return;
	}
	if (suggest_value(next, word))
		return;
	for (opt = krp_options; opt->name; opt++) {
		unsigned int d = distance(word, opt->name);

		for (i = 0; i < ARRAY_SIZE(opt->aliases) && opt->aliases[i]; i++)
			d = min_t(unsigned int, d, distance(word, opt->aliases[i]));
		if (d < least) {
			least = d;
			best = opt;
		}
	}
	equals = krp_option_takes_value(best) ? "=" : "";
	if (least / 2 <= 1 + strlen(word) / 3)
		krp_text_add(next, "did you mean %s%s?", best->name, equals);
	else
		krp_text_add(next, "the nearest is %s%s; docs/options.md lists them all",
			     best->name, equals);
}
