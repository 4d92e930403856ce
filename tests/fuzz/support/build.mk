# Builds build/fuzz/NAME/fuzzer from tests/fuzz/NAME.c. scripts/fuzz runs it from the project's root.
# It is apart from the main build, since it needs clang and only a few files for each target.
FUZZ_CC ?= clang
OBJECTS := build/fuzz/.objects
SANITIZE := -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
# Stack depth varies with the stack's random alignment, and would keep a run from repeating.
FLAGS := -std=c11 -O1 -gline-tables-only -fno-omit-frame-pointer $(SANITIZE) \
    -fno-sanitize-coverage=stack-depth -D_GNU_SOURCE -DPACKAGE_VERSION='"0"' -I. -Iinclude \
    -I$(OBJECTS)

# $(call listed,KEY,NAME): the words after " * KEY:" in that target.
listed = $(shell sed -n 's/^ \* $1://p' tests/fuzz/$2.c)
objects = $(patsubst %.c,$(OBJECTS)/%.o,tests/fuzz/$1.c tests/fuzz/support/fuzz.c \
    $(call listed,Sources,$1))
libraries = $(foreach name,$(call listed,Libraries,$1),$(shell pkg-config --libs $(name)))

.SECONDARY:
.SECONDEXPANSION:
build/fuzz/%/fuzzer: $$(call objects,$$*)
	mkdir -p $(@D)
	$(FUZZ_CC) $(SANITIZE) -o $@ $^ $(call libraries,$*)

# A target lists it as ports/etcd/api.pb-c.c.
MESSAGES := $(OBJECTS)/ports/etcd/api.pb-c
$(MESSAGES).c: ports/etcd/api.proto
	mkdir -p $(@D)
	protoc-c --c_out=$(OBJECTS) $<
$(MESSAGES).o: $(MESSAGES).c
	$(FUZZ_CC) $(FLAGS) -c -o $@ $<

$(OBJECTS)/%.o: %.c tests/fuzz/support/build.mk | $(MESSAGES).c
	mkdir -p $(@D)
	$(FUZZ_CC) $(FLAGS) -MMD -MP -c -o $@ $<

-include $(shell find $(OBJECTS) -name '*.d' 2>/dev/null)
