$(BUILD)/examples/client: $(call objects,examples/client.c) $(CLIENT_LIB)
	@mkdir -p $(@D)
	$(LINK) $(RPATH)

$(BUILD)/examples/gpuarb_pb2.py: proto/gpuarb.proto
	@mkdir -p $(@D)
	protoc -Iproto --python_out=$(@D) $<

# Beside the generated module, where Python finds it.
$(BUILD)/examples/client.py: examples/client.py $(BUILD)/examples/gpuarb_pb2.py
	cp $< $@

C_EXAMPLE := $(BUILD)/examples/client $(call kernel_modules,brighten)

all: $(C_EXAMPLE)
test-programs: $(C_EXAMPLE) $(BUILD)/examples/client.py
