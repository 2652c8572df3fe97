# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The targets that judge a kernel. For git bisect, make itself exits as the lab does: 0 good,
# 1 bad, 125 cannot be tested.

.PHONY: demo driver-check try-demo try-driver-check

verdict_file := build/lab/verdict.$(shell echo $$PPID)
keep_verdict = echo $$? >$(verdict_file)
# Named apart, or "make -n" would run the whole line.
make_tools = $(MAKE) --no-print-directory tools
exit_with = $(if $(filter-out 0,$(1)),$(eval load build/lab/make_exit.so)$(exit $(1)))

build/lab/make_exit.so: tests/lab/make_exit.c
	@$(SETUP) build demo
	@mkdir -p $(@D)
	@$(CC) -shared -fPIC -o $@ $<

try-demo: build/lab/make_exit.so
	@($(SETUP) build demo || exit 125; \
		$(LAB) demo $(LAB_KERNEL) $(if $(ADAPTER),--adapter='$(ADAPTER)')); $(keep_verdict)

try-driver-check: build/lab/make_exit.so
	@($(SETUP) build demo tool && $(make_tools) || exit 125; set -f; \
		$(LAB) driver-check $(LAB_KERNEL) $(if $(EXPECT),--expect='$(call from_caller,$(EXPECT))') \
		-- $(CHECK_ARGS)); $(keep_verdict)

demo driver-check: %: try-%
	@$(call exit_with,$(file <$(verdict_file))$(shell rm -f $(verdict_file)))
