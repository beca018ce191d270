CARGO ?= cargo
export OUT = figures
RELEASE := $(or $(CARGO_TARGET_DIR),target)/release

# Builds the binaries named, with any further options, and puts them in bin/.
define build
	$(CARGO) build --locked --release --package jostle $(2) $(addprefix --bin ,$(1))
	install -D -t bin $(addprefix $(RELEASE)/,$(1))
endef

BINARIES := $(basename $(notdir $(wildcard crates/jostle/src/bin/*.rs)))

.PHONY: all constant_cycles_kernel copy_experiments kernels run figures test bundle clean

all:
	$(call build,$(BINARIES))

constant_cycles_kernel:
	$(call build,constant_cycles_kernel,--no-default-features)

copy_experiments:
	$(call build,$(filter copy_%,$(BINARIES)),--no-default-features)

kernels:
	kernels/build-ptx.sh kernels/ptx

run: all
	@if why=$$(bin/jostle info --require-gpu 2>&1); then \
		bin/jostle run timeslice; \
	else \
		printf 'No GPU can be used here, so this is the CPU experiment.\n(%s)\n\n' "$${why#error: }"; \
		bin/jostle run cpu-timeslice; \
	fi

# With JOSTLE_BIN set it builds nothing. One figure's failure does not keep the rest from being drawn.
figures: $(if $(JOSTLE_BIN),,all)
	@failed=0; for script in $(filter-out %/lib.sh,$(wildcard scripts/*.sh)); do \
		$$script "$$OUT" || { failed=$$?; [ $$failed -lt 128 ] || break; }; \
	done; exit $$failed

test:
	$(CARGO) test --locked --workspace

bundle: all
	CARGO='$(CARGO)' scripts/bundle/make.sh

clean:
	$(CARGO) clean
	rm -rf bin bundle
