# The Python package needs no building. Its copy in the build folder is for tests and benchmarks.
PYTHON_SOURCES := $(wildcard client/python/gpuarb/*.py) client/python/gpuarb/py.typed
PYTHON_PACKAGE := $(PYTHON_SOURCES:client/%=$(BUILD)/%)

$(PYTHON_PACKAGE): $(BUILD)/%: client/%
	install -D -m 644 $< $@

all: $(PYTHON_PACKAGE)

# Debian's packaging uses install-python. Other users install the package with pip.
.PHONY: wheel install-python
wheel:
	/usr/bin/python3 -m pip wheel --quiet --no-index --no-build-isolation --no-deps -w $(BUILD)/wheel .

install-python:
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/python3/dist-packages/gpuarb $(PYTHON_SOURCES)
