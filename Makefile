# The everyday commands. Each installs the packages that it lacks; CMake does the building.

PYTHON ?= python3
CLANG_FORMAT ?= clang-format-14
RUN_CLANG_TIDY ?= run-clang-tidy-22
# Of the same version as clang-tidy.
CLANG ?= clang++-22
# ON makes it an error that the CUDA library cannot be built, and OFF saves the time of building it.
WITH_CUDA ?= AUTO
FUZZ_TARGETS ?= model folder tensor picture tvm
FUZZ_MINUTES ?= 15
SOAK_SECONDS ?= 600
# The models that `make mutate` changes.
MODELS ?= examples/demo/model.onnx $(wildcard ../shared/models/*/model.onnx)

BUILD_PACKAGES := $(shell cat requirements/debian.txt)
TEST_PACKAGES := libgtest-dev libgmock-dev python3-dev python3-venv
LINT_PACKAGES := clang-format-14 clang-22 clang-tidy-22
SANITIZER_PACKAGES := clang-22 libclang-rt-22-dev llvm-22
CROSS_PACKAGES := g++-aarch64-linux-gnu qemu-user
ARM_PACKAGES := $(filter %-dev,$(BUILD_PACKAGES)) libgtest-dev libgmock-dev libc6-dev libstdc++6 \
  libpython3-dev python3

BUILD := build/release
EVERYTHING = -DTIERCEL_BUILD_PYTHON=ON -DTIERCEL_BUILD_TESTS=ON -DTIERCEL_BUILD_BENCH=ON \
  -DTIERCEL_BUILD_CUDA=$(WITH_CUDA) -DPython_EXECUTABLE="$(CURDIR)/.venv/bin/python"
PIP_INSTALL := .venv/bin/python -m pip install --quiet --disable-pip-version-check
WITH_MODULE := PYTHONPATH="$(CURDIR)/$(BUILD)/python"
# What the tests of a build folder need. Without the mock GPU, those that need a GPU skip.
test_settings = PYTHONPATH="$(CURDIR)/$(1)/python$(2)" TIERCEL_COMMAND="$(CURDIR)/$(1)/bin/tiercel" \
  TIERCEL_CUDA_LIBRARY="$$(find "$(CURDIR)/$(1)/lib" -name libtiercel_cuda_mock.so)"
PYTEST_WORKERS := --numprocesses auto --maxprocesses 8 --dist worksteal
PYTEST := .venv/bin/python -m pytest $(PYTEST_WORKERS)
CONDA_CREATE := micromamba create --yes --quiet --override-channels --channel conda-forge
ORT_CPP := build/onnxruntime-cpp
NEWEST_ONNX := build/newest-onnx
ARM_ROOT := build/arm-root
ARM_PYTHON := "$(CURDIR)/$(ARM_ROOT)/usr/bin/emulated-python"
# Emulation is slow, so this is the kernels and the models, less the one that takes minutes.
ARM_TESTS := $(addprefix tests/python/test_,cpu_*.py bands.py winograd.py ops_attention.py \
  ops_quantized.py ops_recurrent.py ops_windows.py quantized_rewrites.py shared.py) \
  -k 'not candy_720'
LINT_HEADERS := algorithm any array atomic bit chrono cmath cstring deque filesystem functional \
  future limits map memory mutex numeric optional set span string thread tuple unordered_map \
  unordered_set variant vector
LINT_FLAGS := -Wno-unknown-warning-option -include-pch $(CURDIR)/build/lint/standard.pch \
  -Xclang -fno-validate-pch
CXX_FOLDERS := include src cli compat python tests bench examples
CXX_FILES = $(shell find $(CXX_FOLDERS) -name '*.h' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')

.PHONY: help demo cuda libonnxruntime deb wheel test test-arm test-ray test-drop-in test-installs \
  check-gpu gpu-bundle bench bench-drop-in bench-scaling lint format sanitize fuzz mutate soak \
  operator-table drop-in-clients gpu-binaries configure build-packages test-packages cross-packages \
  sanitizer-packages lint-tools
# The targets share one build folder and one package manager. Ninja still uses every core.
.NOTPARALLEL:

help:
	@echo 'make demo      Build the command and classify a sample picture'
	@echo 'make cuda      Build the command and the CUDA library, which needs nvcc 13 and cuDNN 9'
	@echo "make libonnxruntime  Build the library that takes the place of ONNX Runtime's"
	@echo 'make deb       Build a Debian package of the libraries, the headers and the command'
	@echo 'make wheel     Build an sdist, and from it a wheel that holds the libraries it needs, in dist'
	@echo 'make test      Build everything and run the C++ and Python tests'
	@echo 'make test-arm  Cross-compile for 64-bit Arm and test under qemu; ARGS names other Python tests'
	@echo 'make test-ray  Test tiercel.batch on a local Ray that has no network'
	@echo 'make test-drop-in  Run unmodified programs for ONNX Runtime on it and on Tiercel'
	@echo 'make bench-drop-in Time them on both'
	@echo 'make test-installs Try each way of installing in a minimal Debian; needs root'
	@echo 'make bench-scaling Load graphs of 5,000 and 50,000 nodes, and run 3 GB of weights'
	@echo 'make check-gpu Test and time on a GPU; ARGS=--help lists the stages'
	@echo 'make gpu-bundle  Pack what check-gpu needs, for a machine without network or build'
	@echo 'make bench     Compare with ONNX Runtime, OpenVINO and OpenCV; ARGS=--help lists the options'
	@echo 'make lint      Check formatting, types and layers, and run the static analysers'
	@echo 'make format    Format the C++ and Python sources'
	@echo 'make sanitize  Run all tests under AddressSanitizer and UndefinedBehaviorSanitizer'
	@echo 'make fuzz      Run each of FUZZ_TARGETS for FUZZ_MINUTES under libFuzzer'
	@echo 'make mutate    Load and run 10,000 seeded mutations of MODELS'
	@echo 'make soak      Use sessions from eight threads for SOAK_SECONDS, with and without ThreadSanitizer'
	@echo 'make operator-table  Write docs/operator-table.md anew'

demo: build-packages
	cmake --preset release -DTIERCEL_BUILD_PYTHON=OFF -DTIERCEL_BUILD_TESTS=OFF \
	  -DTIERCEL_BUILD_BENCH=OFF -DTIERCEL_BUILD_CUDA=OFF
	cmake --build $(BUILD) --target tiercel_cli
	$(BUILD)/bin/tiercel run examples/demo/model.onnx examples/demo/sample.png \
	  --labels examples/demo/labels.txt

cuda: build-packages
	cmake --preset release -DTIERCEL_BUILD_CUDA=ON
	cmake --build $(BUILD) --target tiercel_cli tiercel_cuda

libonnxruntime: build-packages
	cmake --preset release
	cmake --build $(BUILD) --target tiercel_onnxruntime

deb: build-packages
	@scripts/install_packages.sh dpkg-dev file
	cmake --preset release
	cmake --build $(BUILD) --target package

# NVIDIA's libraries come from the extra "cuda", and only once a GPU is asked for.
wheel: .venv/wheel.installed
	rm -rf dist build/unrepaired
	.venv/bin/python -m build --outdir build/unrepaired \
	  --config-setting cmake.define.TIERCEL_BUILD_CUDA=$(WITH_CUDA)
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair --exclude 'libcublas*' --exclude 'libcudnn*' \
	  --wheel-dir dist build/unrepaired/*.whl
	cp build/unrepaired/*.tar.gz dist

test: configure $(NEWEST_ONNX)/installed
	cmake --build $(BUILD)
	ctest --preset release --parallel $$(nproc)
	$(call test_settings,$(BUILD)) $(PYTEST)
	$(call test_settings,$(BUILD),:$(CURDIR)/$(NEWEST_ONNX):$(CURDIR)/tests/python) \
	  .venv/bin/python -m pytest --quiet tests/newest_onnx

test-arm: cross-packages $(ARM_ROOT)/installed
	cmake --preset arm
	cmake --build build/arm
	ctest --preset arm --parallel $$(nproc)
	printf '#!/bin/sh\nexec "%s" "%s" "$$@"\n' "$(CURDIR)/$(ARM_ROOT)/emulate" \
	  "$(CURDIR)/build/arm/bin/tiercel" > build/arm/emulated-tiercel
	chmod +x build/arm/emulated-tiercel
	PYTHONPATH="$(CURDIR)/build/arm/python" TIERCEL_COMMAND="$(CURDIR)/build/arm/emulated-tiercel" \
	  $(ARM_PYTHON) -m pytest $(PYTEST_WORKERS) $(or $(ARGS),$(ARM_TESTS))

test-drop-in: $(ORT_CPP)/installed build/dotnet/installed drop-in-clients
	cmake --build $(BUILD) --target onnxruntime_client_tests
	PATH="$(CURDIR)/build/dotnet/lib/dotnet:$$PATH" $(call test_settings,$(BUILD)) \
	  .venv/bin/python -m pytest tests/python/test_drop_in_*.py tests/drop_in

test-ray: .venv/ray.installed configure
	@scripts/install_packages.sh iproute2
	cmake --build $(BUILD) --target tiercel_python
	$(WITH_MODULE) scripts/without_network.sh .venv/bin/python -m pytest tests/ray

test-installs: wheel deb
	@scripts/install_packages.sh debootstrap git
	scripts/check_clean_installs.sh

bench-scaling: configure
	cmake --build $(BUILD) --target tiercel_python
	@$(WITH_MODULE) .venv/bin/python -m bench.scaling

bench-drop-in: drop-in-clients
	@$(WITH_MODULE) .venv/bin/python -m bench.clients $(ARGS)

check-gpu: gpu-binaries
	.venv/bin/python scripts/check_gpu.py $(ARGS)

gpu-bundle: gpu-binaries
	.venv/bin/python scripts/gpu_bundle.py build/tiercel-gpu.tar.gz

# Standard output is left to the report, so that ARGS=--json can be piped. OpenVINO comes without
# its dependencies because one of them is its telemetry.
bench:
	@$(MAKE) --no-print-directory configure >&2
	@cmake --build $(BUILD) --target tiercel_python tiercel_peak tiercel_overhead >&2
	@$(PIP_INSTALL) --upgrade onnxruntime >&2
	@$(PIP_INSTALL) --upgrade --no-deps openvino opencv-python-headless >&2
	@$(WITH_MODULE) .venv/bin/python -m bench $(ARGS)

# Clang cannot read GCC's precompiled headers, and without them it also finds missing includes. It
# gets one of its own for the standard library, whose parsing would take a third of the time.
lint: .venv/test.installed lint-tools
	cmake --preset release -B build/lint -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON $(EVERYTHING)
	@$(CLANG_FORMAT) --dry-run --Werror $(CXX_FILES)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/python scripts/check_layers.py
	printf '#include <%s>\n' $(LINT_HEADERS) > build/lint/standard.h
	$(CLANG) -std=c++20 -O2 -fPIC -fpch-instantiate-templates -x c++-header build/lint/standard.h \
	  -o build/lint/standard.pch
	$(RUN_CLANG_TIDY) -quiet -p build/lint $(addprefix -extra-arg=,$(LINT_FLAGS)) '\.(cc|cu)$$'

format: lint-tools
	@$(CLANG_FORMAT) -i $(CXX_FILES)
	.venv/bin/ruff check --select I --fix
	.venv/bin/ruff format

# Python itself is not instrumented, so the runtime is preloaded, and so is the C++ library whose
# exceptions it intercepts. The interpreter's own leaks would hide ours, which ctest looks for.
# AddressSanitizer's dlopen ignores the caller's RUNPATH.
sanitize: .venv/test.installed
	cmake --preset sanitizers -DTIERCEL_BUILD_CUDA=$(WITH_CUDA) \
	  -DPython_EXECUTABLE="$(CURDIR)/.venv/bin/python"
	cmake --build build/sanitizers
	ctest --preset sanitizers
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	  LD_LIBRARY_PATH="$(CURDIR)/build/sanitizers/lib" \
	  $(call test_settings,build/sanitizers) .venv/bin/python -m pytest --capture=sys

fuzz: sanitizer-packages build/corpus/seeded
	cmake --preset fuzz
	cmake --build build/fuzz --target $(addprefix fuzz_,$(FUZZ_TARGETS))
	scripts/fuzz.sh $(FUZZ_MINUTES) $(FUZZ_TARGETS)

build/corpus/seeded: | configure
	cmake --build $(BUILD)
	TIERCEL_FUZZ_CORPUS="$(CURDIR)/$(@D)" $(call test_settings,$(BUILD)) $(PYTEST) -p tests.fuzz.seeds
	@touch $@

mutate: configure
	cmake --build $(BUILD) --target mutate_models
	mkdir -p build/findings
	cd build/findings && "$(CURDIR)/$(BUILD)/bin/mutate_models" 0 10000 $(abspath $(MODELS))

soak: sanitizer-packages configure
	cmake --preset threads
	cmake --build build/threads --target soak
	cmake --build $(BUILD) --target soak
	build/threads/bin/soak $(SOAK_SECONDS)
	$(BUILD)/bin/soak $(SOAK_SECONDS) flat

operator-table: configure $(NEWEST_ONNX)/installed
	cmake --build $(BUILD) --target tiercel_cli
	PYTHONPATH=$(NEWEST_ONNX) .venv/bin/python scripts/operator_table.py $(BUILD)/bin/tiercel \
	  > docs/operator-table.md

gpu-binaries: WITH_CUDA := ON
gpu-binaries: configure
	cmake --build $(BUILD) --target tiercel_cli tiercel_python tiercel_cuda tiercel_cuda_mock

# Silero's package is wanted for its model alone, and would bring PyTorch.
drop-in-clients: .venv/clients.installed configure
	cmake --build $(BUILD) --target tiercel_cli tiercel_python tiercel_onnxruntime
	$(PIP_INSTALL) --no-deps silero-vad

configure: .venv/test.installed
	cmake --preset release $(EVERYTHING)

build-packages:
	@scripts/install_packages.sh $(BUILD_PACKAGES)

test-packages:
	@scripts/install_packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES)

cross-packages: build-packages
	@scripts/install_packages.sh $(CROSS_PACKAGES)

sanitizer-packages: test-packages
	@scripts/install_packages.sh $(SANITIZER_PACKAGES)

lint-tools: .venv/lint.installed
	@scripts/install_packages.sh $(LINT_PACKAGES)

# Pip comes last into a new environment, so an interrupted one is made again.
.venv/bin/pip: | test-packages
	$(PYTHON) -m venv .venv

.venv/%.installed: requirements/%.txt | .venv/bin/pip test-packages
	$(PIP_INSTALL) --requirement $<
	@touch $@

$(NEWEST_ONNX)/installed: requirements/newest-onnx.txt | .venv/bin/pip
	$(PIP_INSTALL) --requirement $< --no-deps --upgrade --target $(@D)
	@touch $@

# Microsoft's headers and library, and .NET. `make test` uses the first if it is there.
$(ORT_CPP)/installed:
	$(CONDA_CREATE) --prefix "$(CURDIR)/$(@D)" 'onnxruntime-cpp=1.24.2=*cpu*'
	@touch $@

build/dotnet/installed:
	$(CONDA_CREATE) --prefix "$(CURDIR)/$(@D)" dotnet-sdk=10
	@touch $@

# The host's pip fetches the wheels for Arm.
$(ARM_ROOT)/installed: scripts/arm_sysroot.sh requirements/test.txt | .venv/bin/pip cross-packages
	scripts/arm_sysroot.sh $(ARM_PACKAGES)
	$(PIP_INSTALL) --requirement requirements/test.txt --only-binary :all: --no-warn-conflicts \
	  --target $(ARM_ROOT)/usr/lib/python3/dist-packages \
	  --python-version $$($(ARM_PYTHON) --version | cut --delimiter ' ' --fields 2) \
	  --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64
	@touch $@
