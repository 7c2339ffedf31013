CONDA ?= $(firstword $(MAMBA_EXE) $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) $(CONDA_EXE))
BIN := $(CURDIR)/.conda/bin
PYTEST := "$(BIN)/python" -m pytest
NBVAL := $(PYTEST) -q --nbval-lax --nbval-current-env
# Most of the time goes on compiling shaders that run once, so these runs turn LLVM's optimiser off.
# They also leave out nbval, which takes over a second to import.
QUICKLY := GALLIVM_PERF=nopt $(PYTEST) -q -p no:nbval
# LLVM is twice as quick with AVX-512. vkkit hides that from lavapipe, which crashes with it on reading an image.
NO_IMAGES := GALLIUM_OVERRIDE_CPU_CAPS=
# The tests start Python many times, so it must be allowed to keep its bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: env lab test lint test-python test-subgroups test-notebooks test-browser test-portability test-compilers env-torch test-torch pictures benchmark

env: .conda/.installed

.conda/.created: environment.yml
	@test -n "$(CONDA)" || { echo "vkkit needs conda, mamba or micromamba on the PATH."; exit 1; }
	rm -rf .conda
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --quiet --prefix ./.conda --file environment.yml
	touch $@

.conda/.installed: .conda/.created pyproject.toml
	"$(BIN)/python" -m pip install --quiet --no-compile --editable ".[formats,lab,test]"
	touch $@

lab: env
	PATH="$(BIN):$$PATH" jupyter lab --allow-root --notebook-dir . notebooks/01_tour.ipynb

test: lint test-python test-subgroups test-notebooks

lint: env
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"

test-python: env
	$(NO_IMAGES) $(QUICKLY) -n 2 --dist worksteal -m 'not (images or portability or browser or compilers)'
	$(QUICKLY) -n 2 --dist worksteal -m images

# lavapipe's subgroup is its vector width over 32 bits. The run above has the default, 256.
SUBGROUPS := VKKIT_DEVICE=software $(NO_IMAGES) $(QUICKLY) -n 2 --dist worksteal -m subgroups
test-subgroups: env
	LP_NATIVE_VECTOR_WIDTH=128 $(SUBGROUPS)

test-notebooks: env
	$(NO_IMAGES) $(NBVAL) -n 2 --dist loadscope notebooks --ignore notebooks/09_matmul.ipynb
	$(NBVAL) notebooks/09_matmul.ipynb

test-browser: env
	$(NO_IMAGES) $(QUICKLY) -n 2 --dist worksteal -m browser

# These compile the stages again for other GPUs. Without AVX-512, they would take `make test` past 15 minutes.
test-portability: env
	$(NO_IMAGES) $(QUICKLY) -n 2 --dist worksteal -m 'portability and not images'
	LP_NATIVE_VECTOR_WIDTH=512 $(SUBGROUPS)

# Needs Debian's spirv-cross and mesa-vulkan-drivers, but no GPU.
test-compilers: env
	$(PYTEST) -q -n 2 -m compilers tests/portability

# PyTorch is large, so the tests of the bridge have an environment of their own.
env-torch: .conda-torch/.installed

.conda-torch/.installed: environment-torch.yml pyproject.toml
	@test -n "$(CONDA)" || { echo "vkkit needs conda, mamba or micromamba on the PATH."; exit 1; }
	rm -rf .conda-torch
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --quiet --prefix ./.conda-torch --file $<
	.conda-torch/bin/python -m pip install --quiet --no-compile --editable . pytest
	.conda-torch/bin/python -m pip install --quiet --no-compile --upgrade numpy  # in .conda, numba holds it back
	.conda-torch/bin/python -c "import torch"  # or the tests would skip
	touch $@

test-torch: env-torch
	$(NO_IMAGES) GALLIVM_PERF=nopt .conda-torch/bin/python -m pytest -q tests/gradients/test_pytorch.py tests/released tests/runtime/test_dlpack.py

# Runs the notebooks again, all of them or those in NOTEBOOKS, and stores their outputs. The README's picture is made of those.
pictures: env
	"$(BIN)/python" notebooks/store.py $(NOTEBOOKS)
	"$(BIN)/python" docs/overview.py

benchmark: env
	"$(BIN)/python" -m benchmarks
