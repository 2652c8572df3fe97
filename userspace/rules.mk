# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The tool's part of the top Makefile.

JOBS ?= $(shell nproc)
CXX_FILES = $(shell find userspace tests/unit tests/fuzz -name '*.cpp' -o -name '*.hpp')
# Ninja, if present, starts faster. Neither should inherit this make's flags.
CMAKE := env -u MAKEFLAGS -u MAKELEVEL cmake
CONFIGURE = $(CMAKE) -S userspace -B $(@D) --log-level=WARNING \
	$(if $(shell command -v ninja),-G Ninja)

.PHONY: tool-needs lint-format lint-tidy format

tool-needs:
	@command -v cmake >/dev/null && pkg-config --exists libnl-genl-3.0 librdmacm libkmod fmt nlohmann_json || { \
		echo 'make: krpingctl needs a C++ compiler, CMake and some libraries'; \
		echo '  next: install these, or your distribution'"'"'s names for them:' \
			$$(sed '/^#/d' tests/lab/packages/tool); \
		exit 1; } >&2

build/tool/compile_commands.json: | tool-needs
	$(CONFIGURE) -DCMAKE_RUNTIME_OUTPUT_DIRECTORY='$(CURDIR)/build/bin'

tools: build/tool/compile_commands.json
	@$(CMAKE) --build build/tool -j $(JOBS)

install-tools: tools
	install -D -m 755 build/bin/krpingctl '$(DESTDIR)$(PREFIX)/bin/krpingctl'

lint: lint-format lint-tidy

format:
	@clang-format -i $(CXX_FILES)

lint-format: setup-lint
	@echo clang-format
	@clang-format --dry-run -Werror $(CXX_FILES)

lint-tidy: setup-lint build/unit/compile_commands.json
	@echo clang-tidy
	@$(CMAKE) build/unit >/dev/null
	@sed -n 's/^ *"file": "\(.*\.c[px][px]\)",*$$/\1/p' build/unit/compile_commands.json | \
		xargs -d '\n' -P $(JOBS) -n 1 clang-tidy -p build/unit --quiet --config-file=.clang-tidy \
		--extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-error \
		--extra-arg=-Wno-unknown-warning-option
