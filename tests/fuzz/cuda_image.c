#include "daemon/backend/cuda/image.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reason why = { "" };

    accepted(cuda_image_check(data, size, &why), &why);
    return 0;
}
