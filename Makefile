PYTHON ?= python3
REQUIREMENTS ?= requirements-dev.txt
BIN := .venv/bin
UNPACKED := .venv/$(notdir $(REQUIREMENTS)).unpacked
INSTALLED := .venv/$(notdir $(REQUIREMENTS)).installed
INSTALL := $(BIN)/pip install --quiet --no-compile
BAZEL := $(BIN)/python -m bazel.launcher
PYTEST_FLAGS := -n auto --maxprocesses 4 --dist worksteal -q
PYTEST := $(BIN)/python -m pytest $(PYTEST_FLAGS)
SEES_GPU := import tensorflow as tf; exit(not tf.config.list_physical_devices("GPU"))
CC_FILES = $(shell find benchmarks cc gpu_check tests -name '*.cc' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')
BAZEL_FILES = BUILD WORKSPACE $(shell find bazel cc tests tf_ops -name '*BUILD' -o -name '*.bzl')
BUILDIFIER = $(shell $(BIN)/python -m bazel.conda buildifier)/bin/buildifier
# Every op, layer and form, without the slow ways of running them.
QUICK_TESTS := tests/released tests/project/test_structure.py \
  $(addprefix tests/ops/test_,known_values.py range.py selection.py ragged_axes.py) \
  tests/ops/test_properties.py::test_values_and_gradients_on_every_simd_target \
  tests/ops/test_scan_groups.py::test_gradients_match_the_derivation \
  tests/ops/test_tables.py::test_the_gradient_is_made_dense_once_after_the_loop \
  $(addprefix tests/layers/test_,scans.py per_step.py objectives.py channel_mask.py export_folder.py) \
  tests/layers/test_cell_options.py::test_weights_move_to_the_stock_layer_and_give_its_outputs \
  tests/layers/test_one_meaning.py::test_so_does_each_block_whatever_is_drawn

export TF_CPP_MIN_LOG_LEVEL ?= 2
# Otherwise each of the tests' many processes would compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test-programs test-cc test-python test-gpu
.PHONY: demo quick test versions bench sass docs lint format setup native clean

# Where there is no GPU, the demo leaves CUDA out.
demo:
	@nvidia-smi >/dev/null 2>&1 || export KERAS_SCAN_CUDA=$${KERAS_SCAN_CUDA:-0}; \
	  $(MAKE) --no-print-directory setup REQUIREMENTS=requirements-demo.txt
	@echo "==> Training a speaker classifier on Japanese Vowels"
	@$(BIN)/python -m examples.speaker_classifier

quick: lint setup
	@$(BAZEL) build //tests/emulator:emulated_kernels.so
	@CUDA_VISIBLE_DEVICES= $(PYTEST) $(QUICK_TESTS)

# `make -j2 test` overlaps these, so that no core waits for the last test of one of them.
test: test-cc test-gpu test-python

test-programs: setup
	@echo "==> Building the tests' programs"
	@$(BAZEL) build //...

test-cc: test-programs
	@echo "==> Running the C++ tests"
	@$(BAZEL) test //...

test-python: test-programs
	@echo "==> Running the Python tests"
	@CUDA_VISIBLE_DEVICES= $(PYTEST)

test-gpu: test-programs
	@if $(BIN)/python -c '$(SEES_GPU)' 2>/dev/null; then \
	  echo "==> Running the C++ and Python tests on the GPU"; \
	  $(BAZEL) test --test_tag_filters=gpu //... && \
	  TF_FORCE_GPU_ALLOW_GROWTH=true $(PYTEST); \
	else \
	  echo "==> TensorFlow sees no GPU, so no test runs on one. Running models over a stand-in"; \
	  $(BIN)/python -m tests.stand_in $(PYTEST_FLAGS); \
	fi

# `make test` in a copy of the tree, for each file of tests/versions that is named for a Python.
versions: $(patsubst tests/versions/%.txt,versions-%,$(wildcard tests/versions/python*.txt))

versions-%: $(INSTALLED)
	@echo "==> Testing with tests/versions/$*.txt"
	@rm -rf build/$* && mkdir -p build/$*
	@git ls-files --cached --others --exclude-standard | xargs cp --parents -t build/$*
	$(MAKE) -C build/$* test REQUIREMENTS=tests/versions/$*.txt \
	  PYTHON=$$($(BIN)/python -m bazel.conda $*)/bin/python

bench: setup
	@$(BIN)/python -m benchmarks $(ARGS)

sass: $(INSTALLED)
	@KERAS_SCAN_CUDA=1 $(BIN)/python -m gpu_check.sass $(ARGS)

docs: setup
	@$(BIN)/python -m docs.write_api

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@echo clang-format && $(BIN)/clang-format --dry-run --Werror $(CC_FILES)
	@echo buildifier && $(BUILDIFIER) -mode=check -lint=warn $(BAZEL_FILES)

format: $(INSTALLED)
	$(BIN)/ruff format .
	-$(BIN)/ruff check --fix --quiet .
	@$(BIN)/clang-format -i $(CC_FILES)
	@$(BUILDIFIER) $(BAZEL_FILES)

# Bazel needs only TensorFlow's files, so it compiles while pip installs the rest.
setup:
	@$(MAKE) --no-print-directory -j2 native $(INSTALLED)

native: $(UNPACKED)
	@echo "==> Building the native library with Bazel"
	@$(BIN)/python -m bazel.native_library

$(UNPACKED): $(REQUIREMENTS) requirements-demo.txt
	@echo "==> Installing $< into .venv (a minute or two)"
	$(PYTHON) -m venv .venv
	$(INSTALL) --no-deps -r $<
	@touch $@

$(INSTALLED): $(UNPACKED)
	$(INSTALL) -r $(REQUIREMENTS)
	@if nvidia-smi >/dev/null 2>&1; then echo "==> Installing TensorFlow's CUDA libraries"; \
	  $(INSTALL) 'tensorflow[and-cuda]'; fi
	@# Writes bytecode for the modules that are used, where pip would for ten times as many.
	@$(BIN)/python -c 'import keras, sktime.datasets'
	@# Makes the checkout importable from any folder, as an editable install would.
	@pwd > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/keras-scan.pth"
	@touch $@

clean:
	-$(BAZEL) clean --expunge
	rm -rf .venv build dist out *.egg-info tf_ops/_native.so tf_ops/_build.json
