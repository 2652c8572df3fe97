# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The kernel's build system reads Kbuild and never this file. See docs/lab.md for the lab.

KDIR ?= /lib/modules/$(shell uname -r)/build
PREFIX ?= /usr/local
PYTHON := /usr/bin/python3
SETUP := tests/lab/setup
LAB := tests/lab/lab
LAB_KERNEL := $(if $(KERNEL),--kernel='$(KERNEL)')
SCRIPTS = .ci/run $(SETUP) $(LAB) tests/lab/rootfs/init

export PYTHONPYCACHEPREFIX := $(CURDIR)/build/pycache

.PHONY: all module tools install install-module install-tools clean help kdir
.PHONY: setup demo shell test test-unit test-guest lint lint-scripts lint-kernel
# The steps of a target share apt's lock and the cores; each is parallel within itself.
.NOTPARALLEL:

all: module tools

help:
	@echo 'make            the module for the running kernel (or KDIR=), and the tool'
	@echo 'make install    installs both; takes DESTDIR= and PREFIX='
	@echo 'make demo       every memory mode between two QEMU guests'
	@echo 'make shell      a guest with everything loaded'
	@echo 'make test       unit and guest tests; PYTEST_ARGS= goes to pytest'
	@echo 'make fuzz       fuzzes the parser and the decoders; takes FUZZ_SECONDS='
	@echo 'make lint       every linter'
	@echo 'make setup      installs the packages for all of the lab'
	@echo 'KERNEL= picks a lab kernel (6.1, 6.12) or the folder of your own build'

# The product

kdir:
	@test -f '$(KDIR)/Makefile' || { \
		echo 'make: there are no kernel headers in $(KDIR)'; \
		echo '  next: install linux-headers-$(shell uname -r), pass KDIR=, or try "make demo"'; \
		exit 1; } >&2

module: kdir
	$(MAKE) -C '$(KDIR)' M='$(CURDIR)' modules

install: install-module install-tools

# Debian's headers lack a System.map, and without one the kernel's rule skips depmod.
install-module: module
	$(MAKE) -C '$(KDIR)' M='$(CURDIR)' INSTALL_MOD_PATH='$(DESTDIR)' modules_install
	$(if $(DESTDIR),,/sbin/depmod "$$(cut -d'"' -f2 '$(KDIR)/include/generated/utsrelease.h')")

# A part joins in by adding prerequisites to tools, install-tools, test and lint, and to SCRIPTS.
include userspace/rules.mk $(wildcard tests/*/rules.mk)

clean:
	rm -rf build Module.symvers modules.order
	find . -name .git -prune -o -type f \( -name '*.o' -o -name '*.ko' -o -name '*.mod' \
		-o -name '*.mod.c' -o -name '*.have' -o -name '.*.cmd' -o -name '.*.d' \) -exec rm {} +

# The lab

setup:
	@$(SETUP) build demo tool test lint

setup-demo:
	@$(SETUP) build demo

setup-%:
	@$(SETUP) build demo tool test $*

demo: setup-demo
	@$(LAB) demo $(LAB_KERNEL)

shell: setup-test tools
	@$(LAB) shell $(LAB_KERNEL)

test: setup-test test-unit test-guest

test-guest: setup-test tools
	$(PYTHON) -m pytest tests/guest $(LAB_KERNEL) $(PYTEST_ARGS)

lint: lint-scripts lint-kernel

lint-scripts: setup-lint
	shellcheck $(SCRIPTS)
	$(PYTHON) -m flake8
	$(PYTHON) -m mypy

lint-kernel: setup-lint
	$(LAB) lint $(LAB_KERNEL)
