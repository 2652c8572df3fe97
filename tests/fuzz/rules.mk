# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# A libFuzzer target is a .cpp file here. What crashes one is kept in build/fuzz/.

FUZZ_SECONDS ?= 300
FUZZERS := $(patsubst tests/fuzz/%.cpp,build/fuzz/%,$(wildcard tests/fuzz/*.cpp))
FUZZED := $(patsubst kmod/portable/%.c,build/fuzz/portable/%.o,$(wildcard kmod/portable/*.c \
	kmod/portable/*/*.c))
FUZZ_HEADERS := $(wildcard kmod/portable/*.h kmod/portable/*/*.h uapi/*.h tests/fuzz/*.hpp)
FUZZ_FLAGS := -O1 -gline-tables-only -D_GNU_SOURCE -fno-strict-aliasing \
	-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZ_ARGS := -dict=build/fuzz/words -max_len=1100 -len_control=20 -artifact_prefix=build/fuzz/

.PHONY: fuzz test-fuzz

build/fuzz/portable/%.o: kmod/portable/%.c $(FUZZ_HEADERS)
	@mkdir -p $(@D)
	@clang $(FUZZ_FLAGS) -c -o $@ $<

# From an archive the linker takes only what a target uses, and so needs no engine.
build/fuzz/portable.a: $(FUZZED)
	@rm -f $@ && $(AR) rcs $@ $^

$(FUZZERS): build/fuzz/%: tests/fuzz/%.cpp build/fuzz/portable.a
	@clang++ -std=c++20 $(FUZZ_FLAGS) -I. -Iuserspace -o $@ $^

# Every word of the tables, bare and as an item, and two starts that parse.
build/fuzz/words: kmod/portable/option_table.c kmod/portable/modes.c
	@mkdir -p $(@D)
	@{ grep -oh '"[^" ]\+"' $^ | sort -u | sed 'p; s/^"/",/; p; s/"$$/="/'; \
		printf '"%s"\n' client,addr=192.0.2.1 loopback,addr=fe80::1%eth0 krpn; } >$@

test: test-fuzz

test-fuzz: setup-test $(FUZZERS) build/fuzz/words
	@for fuzzer in $(FUZZERS); do \
		$$fuzzer $(FUZZ_ARGS) -seed=7174 -runs=30000 2>$$fuzzer.log || \
			{ tail -n 40 $$fuzzer.log; exit 1; }; \
		echo "$$fuzzer: $$(tail -n 1 $$fuzzer.log)"; \
	done

fuzz: setup-test $(FUZZERS) build/fuzz/words
	@for fuzzer in $(FUZZERS); do \
		mkdir -p $$fuzzer.corpus && \
		$$fuzzer $(FUZZ_ARGS) -max_total_time=$(FUZZ_SECONDS) $$fuzzer.corpus || exit; \
	done
