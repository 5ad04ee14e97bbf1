/* Just enough of HSA's images for HIP to allocate arrays and pitched memory. Nothing reads them. */
#include <string.h>

#include "tests/hip/standin/standin.h"

#include <hsa/hsa_ext_image.h>

enum {
    TEXEL_BYTES = 4, /* assumed of every format */
    ALIGNMENT = 256,
    SIDE_MAX = 1 << 14,
};

hsa_status_t images_answer(int attribute, void *value)
{
    size_t dimensions = 1;

    switch (attribute) {
    case HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES:
    case HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES:
    case HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS:
    case HSA_EXT_AGENT_INFO_IMAGE_LINEAR_ROW_PITCH_ALIGNMENT:
        return ANSWER(uint32_t, ALIGNMENT);
    case HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS:
        break;
    case HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_2DA_MAX_ELEMENTS:
        dimensions = 2;
        break;
    case HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS:
        dimensions = 3;
        break;
    default:
        return UNKNOWN;
    }
    for (size_t i = 0; i < dimensions; i++)
        ((uint32_t *)value)[i] = SIDE_MAX;
    return OK;
}

hsa_status_t hsa_ext_image_data_get_info(hsa_agent_t agent,
                                         const hsa_ext_image_descriptor_t *image_descriptor,
                                         hsa_access_permission_t access_permission,
                                         hsa_ext_image_data_info_t *image_data_info)
{
    image_data_info->alignment = ALIGNMENT;
    image_data_info->size = TEXEL_BYTES * image_descriptor->width *
                            MAX(image_descriptor->height, 1) * MAX(image_descriptor->depth, 1);
    return OK;
}

hsa_status_t hsa_ext_image_create(hsa_agent_t agent,
                                  const hsa_ext_image_descriptor_t *image_descriptor,
                                  const void *image_data, hsa_access_permission_t access_permission,
                                  hsa_ext_image_t *image)
{
    image->handle = (uintptr_t)image_data;
    return OK;
}

hsa_status_t hsa_ext_image_destroy(hsa_agent_t agent, hsa_ext_image_t image)
{
    return OK;
}
