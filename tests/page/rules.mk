# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

.PHONY: test-page

test: test-page

test-page: setup-page tools
	$(PYTHON) -m pytest -q tests/page
