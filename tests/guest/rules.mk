# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The tests in guests. See docs/dev/lab.md, and docs/dev/contributing.md for the soaks.

.PHONY: test-guest soak

# Each has guests of its own. They often wait, so it takes four to keep two cores busy.
WORKERS ?= 4

test-guest: setup-test tools
	$(PYTHON) -m pytest tests/guest -n $(WORKERS) --dist loadgroup $(LAB_KERNEL) $(PYTEST_ARGS)

# The long form of two files, in one worker so that the figures show as they come.
soak: setup-test tools
	LONG=1 $(PYTHON) -m pytest -v tests/guest/test_soak.py tests/guest/test_peer.py \
		$(LAB_KERNEL) $(PYTEST_ARGS)
