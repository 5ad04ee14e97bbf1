EXAMPLE_PROGRAMS := $(addprefix $(BUILD)/examples/,client pipeline)

$(EXAMPLE_PROGRAMS): $(BUILD)/examples/%: $(BUILD)/obj/examples/%.o $(CLIENT_LIB)
	@mkdir -p $(@D)
	$(LINK) $(RPATH)

$(BUILD)/examples/gpuarb_pb2.py: proto/gpuarb.proto
	@mkdir -p $(@D)
	protoc -Iproto --python_out=$(@D) $<

# The Python example is copied beside the generated protobuf module, so that it can import it.
$(BUILD)/examples/client.py: examples/client.py $(BUILD)/examples/gpuarb_pb2.py
	cp $< $@

$(BUILD)/examples/plugin.so: $(call objects,examples/plugin.c)
	@mkdir -p $(@D)
	$(LINK) -shared

C_EXAMPLE := $(EXAMPLE_PROGRAMS) $(BUILD)/examples/plugin.so $(call kernel_modules,brighten)

all: $(C_EXAMPLE)
