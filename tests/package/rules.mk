# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Installing, packaging and building for other kernels. The long form adds the slow tests.

.PHONY: test-package test-package-long

test-package: package_args := -m 'not long'
test-package-long: package_lists := package-long

test-package test-package-long:
	@$(SETUP) build demo tool test deb package $(package_lists)
	@$(MAKE) --no-print-directory tools
	$(PYTHON) -m pytest tests/package -n 2 --dist loadfile $(package_args) $(PYTEST_ARGS)
