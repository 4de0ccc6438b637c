# From a checkout: conda env create -f environment.yml && conda activate tile-workbench && workbench lab
name: tile-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  # A test holds these to the bounds in pyproject.toml. pip brings what is not listed.
  - anywidget>=0.9
  - filelock>=3.12
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - matplotlib-base>=3.10
  - ml_dtypes>=0.5
  - numpy>=2.0
  - pillow>=10.1
  - pygments>=2.15
  - rich>=13
  - scipy>=1.13
  - threadpoolctl>=3.5
  - typer>=0.16
  # CuPy and NVRTC come as wheels, pinned together by the extra. With a CUDA 12 driver, write cuda12.
  - pip:
      - .[cuda13]
