# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The long forms of tests that `make test` runs briefly. See docs/robustness.md.

.PHONY: soak

soak: setup-test tools
	KRP_SOAK=1 KRP_SEED='$(SEED)' KRP_FAULTS='$(FAULTS)' $(PYTHON) -m pytest -v \
		tests/guest/test_soak.py tests/guest/test_peer.py $(LAB_KERNEL) $(PYTEST_ARGS)
