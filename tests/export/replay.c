// Replays an exported pipeline with plain Vulkan, under the validation layer. It follows docs/export.md, and reads
// only manifest.json and the files that it names.
//
//     replay FOLDER RESULTS [--device NAME] [--runs N] [--no-validation] [BUFFER=FILE ...]
//
// Each FILE takes the place of the first bytes of a buffer or an image. Every output goes to RESULTS/<name>, cut to
// its length. The exit status is 0, or else 1 for an error, 2 for a fault and 3 for scratch that overflowed.
//
// Build it with: cc replay.c -o replay -ljansson -lvulkan

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

enum { FAILED = 1, FAULT, OVERFLOWED };
enum { MAX_SETS = 32, MAX_BINDINGS = 256, MAX_PATH = 4096 };

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(call) check(call, #call)

typedef struct {
    VkBuffer handle;
    VkDeviceSize lead; // where its first aligned byte is
    VkDeviceAddress address;
    char *mapped;
} Buffer;

// An entry of "buffers" or of "images", and the host memory through which its contents come and go.
typedef struct {
    json_t *entry;
    Buffer buffer, staging;
    VkImage image;
    VkImageView view;
    VkSampler sampler;
} Resource;

typedef struct {
    json_t *entry;
    uint32_t set_count;
    VkDescriptorSetLayout sets[MAX_SETS];
    VkPipelineLayout layout;
    VkPipeline pipeline;
} Kernel;

static const char *folder;
static json_t *manifest;
static VkPhysicalDevice physical;
static VkPhysicalDeviceVulkan13Properties properties13 = {.sType =
                                                              VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
static VkDevice device;
static VkQueue queue;
static VkCommandPool command_pool;
static Resource *resources;
static Kernel *kernels;
static size_t resource_count, kernel_count;

// ---- Errors, JSON and files

static _Noreturn void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _Exit(FAILED);
}

static void check(VkResult result, const char *call) {
    if (result < 0) fail("%s failed with %d.", call, result);
}

static json_t *get(json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    if (!value) fail("The manifest lacks a \"%s\".", key);
    return value;
}

static bool has(json_t *object, const char *key) { return json_object_get(object, key) != NULL; }
static uint64_t number(json_t *object, const char *key) { return json_integer_value(get(object, key)); }
static uint32_t element(json_t *array, size_t index) { return json_integer_value(json_array_get(array, index)); }
static const char *text(json_t *object, const char *key) { return json_string_value(get(object, key)); }
static bool is(json_t *object, const char *key, const char *value) { return !strcmp(text(object, key), value); }

static char *from_hex(const char *hex) {
    char *bytes = calloc(strlen(hex) / 2 + 1, 1);
    for (size_t i = 0; hex[2 * i]; i++) bytes[i] = strtol((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    return bytes;
}

static FILE *open_in(const char *directory, const char *name, const char *mode) {
    char path[MAX_PATH];
    snprintf(path, sizeof path, "%s%s%s", directory, *directory ? "/" : "", name);
    FILE *file = fopen(path, mode);
    if (!file) fail("Cannot open %s.", path);
    return file;
}

static char *read_file(const char *directory, const char *name, size_t *size) {
    FILE *file = open_in(directory, name, "rb");
    fseek(file, 0, SEEK_END);
    char *bytes = malloc((*size = ftell(file)) + 1);
    rewind(file);
    if (fread(bytes, 1, *size, file) != *size) fail("Cannot read %s.", name);
    fclose(file);
    return bytes;
}

static Resource *resource_named(const char *name) {
    for (size_t i = 0; i < resource_count; i++)
        if (is(resources[i].entry, "name", name)) return &resources[i];
    fail("There is no buffer or image named %s.", name);
}

static Kernel *kernel_named(const char *name) {
    for (size_t i = 0; i < kernel_count; i++)
        if (is(kernels[i].entry, "name", name)) return &kernels[i];
    fail("There is no kernel named %s.", name);
}

// ---- A device with what "requires" lists, and nothing more

static VKAPI_ATTR VkBool32 VKAPI_CALL on_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                 VkDebugUtilsMessageTypeFlagsEXT type,
                                                 const VkDebugUtilsMessengerCallbackDataEXT *data, void *user) {
    (void)severity, (void)type, (void)user;
    // The layer takes a shader's `buffer.length()` for a change of layout, which only an image can have.
    if (strstr(data->pMessage, "writes to VkBuffer") && strstr(data->pMessage, "but layout transition does"))
        return VK_FALSE;
    fail("The validation layer reports: %s", data->pMessage);
}

static VkInstance create_instance(bool validate) {
    const char *layer = "VK_LAYER_KHRONOS_validation";
    VkBool32 on = VK_TRUE;
    VkLayerSettingEXT settings[] = {
        {layer, "validate_sync", VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &on},
        {layer, "syncval_shader_accesses_heuristic", VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &on},
    };
    VkLayerSettingsCreateInfoEXT checks = {VK_STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO_EXT, NULL, 2, settings};
    VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pNext = validate ? &checks : NULL,
        .pApplicationInfo =
            &(VkApplicationInfo){.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3},
        .enabledLayerCount = validate,
        .ppEnabledLayerNames = &layer,
        .enabledExtensionCount = validate ? 2 : 0,
        .ppEnabledExtensionNames = (const char *[]){"VK_EXT_debug_utils", "VK_EXT_layer_settings"},
    };
    VkInstance instance;
    CHECK(vkCreateInstance(&info, NULL, &instance));
    if (validate) {
        VkDebugUtilsMessengerCreateInfoEXT listen = {
            .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
            .messageSeverity =
                VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
            .messageType =
                VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
            .pfnUserCallback = on_message,
        };
        PFN_vkCreateDebugUtilsMessengerEXT create =
            (PFN_vkCreateDebugUtilsMessengerEXT)vkGetInstanceProcAddr(instance, "vkCreateDebugUtilsMessengerEXT");
        VkDebugUtilsMessengerEXT messenger;
        CHECK(create(instance, &listen, NULL, &messenger));
    }
    return instance;
}

// The first whose name contains `wanted`.
static VkPhysicalDevice choose_device(VkInstance instance, const char *wanted) {
    VkPhysicalDevice all[16];
    uint32_t count = COUNT(all);
    CHECK(vkEnumeratePhysicalDevices(instance, &count, all));
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(all[i], &properties);
        if (properties.apiVersion >= VK_API_VERSION_1_3 && strstr(properties.deviceName, wanted)) return all[i];
    }
    fail("No device with Vulkan 1.3 has \"%s\" in its name.", wanted);
}

static bool can_pin(uint32_t lanes) {
    uint32_t least = properties13.minSubgroupSize, most = properties13.maxSubgroupSize;
    bool may_choose = least < most && properties13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    return may_choose && least <= lanes && lanes <= most;
}

static void check_limits(json_t *required) {
    VkPhysicalDeviceVulkan11Properties properties11 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                                       .pNext = &properties13};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &properties11};
    vkGetPhysicalDeviceProperties2(physical, &all);
#define LIMIT(name) {#name, (const uint32_t *)&all.properties.limits.name}
    struct {
        const char *name;
        const uint32_t *values;
    } limits[] = {
        LIMIT(maxBoundDescriptorSets), LIMIT(maxComputeSharedMemorySize), LIMIT(maxComputeWorkGroupCount),
        LIMIT(maxComputeWorkGroupInvocations), LIMIT(maxComputeWorkGroupSize), LIMIT(maxImageDimension2D),
        LIMIT(maxImageDimension3D), LIMIT(maxPerStageDescriptorSampledImages), LIMIT(maxPerStageDescriptorSamplers),
        LIMIT(maxPerStageDescriptorStorageBuffers), LIMIT(maxPerStageDescriptorStorageImages),
        LIMIT(maxPerStageDescriptorUniformBuffers), LIMIT(maxPushConstantsSize), LIMIT(maxStorageBufferRange),
        LIMIT(maxUniformBufferRange),
    };
    const char *name;
    json_t *least;
    json_object_foreach (get(required, "limits"), name, least) {
        bool met = !strcmp(name, "maxBufferSize") && properties13.maxBufferSize >= (uint64_t)json_integer_value(least);
        for (size_t i = 0; i < COUNT(limits); i++) {
            if (strcmp(limits[i].name, name)) continue;
            met = limits[i].values[0] >= json_integer_value(least);
            for (size_t axis = 0; axis < json_array_size(least); axis++)
                met &= limits[i].values[axis] >= element(least, axis);
        }
        if (!met) fail("The device's %s is too small.", name);
    }
    uint32_t lanes = number(required, "subgroup_size"), operations = number(required, "subgroup_operations");
    if (lanes && lanes != properties11.subgroupSize && !can_pin(lanes))
        fail("The device has no subgroups of %u.", lanes);
    if (operations & ~properties11.subgroupSupportedOperations) fail("The device lacks some subgroup operations.");
}

// Chains the structs that hold the listed features. This knows those that the tests need: add others in the same way.
static void *enable_features(json_t *names) {
#define FEATURES(Type, variable, TAG) static Type variable = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TAG}
    FEATURES(VkPhysicalDeviceFeatures2, core, FEATURES_2);
    FEATURES(VkPhysicalDeviceVulkan11Features, v11, VULKAN_1_1_FEATURES);
    FEATURES(VkPhysicalDeviceVulkan12Features, v12, VULKAN_1_2_FEATURES);
    FEATURES(VkPhysicalDeviceVulkan13Features, v13, VULKAN_1_3_FEATURES);
    FEATURES(VkPhysicalDeviceCooperativeMatrixFeaturesKHR, matrices, COOPERATIVE_MATRIX_FEATURES_KHR);
    FEATURES(VkPhysicalDevicePipelineRobustnessFeaturesEXT, robustness, PIPELINE_ROBUSTNESS_FEATURES_EXT);
    FEATURES(VkPhysicalDeviceShaderAtomicFloatFeaturesEXT, atomics, SHADER_ATOMIC_FLOAT_FEATURES_EXT);
    FEATURES(VkPhysicalDeviceShaderClockFeaturesKHR, clocks, SHADER_CLOCK_FEATURES_KHR);
#define CORE(name) {#name, &core, &core.features.name}
#define IN(holder, name) {#name, &holder, &holder.name}
    struct {
        const char *name;
        void *holder;
        VkBool32 *flag;
    } known[] = {
        CORE(shaderFloat64), CORE(shaderInt16), CORE(shaderInt64), CORE(shaderStorageImageReadWithoutFormat),
        CORE(shaderStorageImageWriteWithoutFormat), IN(v11, storageBuffer16BitAccess), IN(v11, storagePushConstant16),
        IN(v11, uniformAndStorageBuffer16BitAccess), IN(v12, bufferDeviceAddress), IN(v12, scalarBlockLayout),
        IN(v12, shaderBufferInt64Atomics), IN(v12, shaderFloat16), IN(v12, shaderInt8),
        IN(v12, shaderSharedInt64Atomics), IN(v12, shaderSubgroupExtendedTypes), IN(v12, storageBuffer8BitAccess),
        IN(v12, storagePushConstant8), IN(v12, uniformAndStorageBuffer8BitAccess), IN(v12, uniformBufferStandardLayout),
        IN(v12, vulkanMemoryModel), IN(v12, vulkanMemoryModelDeviceScope), IN(v13, computeFullSubgroups),
        IN(v13, maintenance4), IN(v13, shaderIntegerDotProduct), IN(v13, shaderZeroInitializeWorkgroupMemory),
        IN(v13, subgroupSizeControl), IN(v13, synchronization2), IN(matrices, cooperativeMatrix),
        IN(robustness, pipelineRobustness), IN(atomics, shaderBufferFloat32Atomics),
        IN(atomics, shaderBufferFloat32AtomicAdd), IN(atomics, shaderSharedFloat32Atomics),
        IN(atomics, shaderSharedFloat32AtomicAdd), IN(clocks, shaderSubgroupClock), IN(clocks, shaderDeviceClock),
    };
    for (size_t n = 0; n < json_array_size(names); n++) {
        const char *name = json_string_value(json_array_get(names, n));
        size_t i = 0;
        while (strcmp(known[i].name, name))
            if (++i == COUNT(known)) fail("This program does not know the feature %s.", name);
        *known[i].flag = VK_TRUE;
        VkBaseOutStructure *link = (VkBaseOutStructure *)&core;
        while (link != known[i].holder) link = link->pNext ? link->pNext : (link->pNext = known[i].holder);
    }
    return &core;
}

static void create_device(json_t *required) {
    VkQueueFamilyProperties families[16];
    uint32_t count = COUNT(families), family = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    while (!(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        if (++family == count) fail("The device has no compute queue.");
    json_t *listed = get(required, "extensions");
    const char *extensions[json_array_size(listed) + 1];
    for (size_t i = 0; i < json_array_size(listed); i++) extensions[i] = json_string_value(json_array_get(listed, i));
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = enable_features(get(required, "features")),
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos =
            &(VkDeviceQueueCreateInfo){VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, family, 1, &(float){1}},
        .enabledExtensionCount = json_array_size(listed),
        .ppEnabledExtensionNames = extensions,
    };
    CHECK(vkCreateDevice(physical, &info, NULL, &device));
    vkGetDeviceQueue(device, family, 0, &queue);
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family};
    CHECK(vkCreateCommandPool(device, &pool, NULL, &command_pool));
}

// ---- Buffers and images

static VkDeviceMemory allocate(VkMemoryRequirements needs, VkMemoryPropertyFlags wanted) {
    VkPhysicalDeviceMemoryProperties offered;
    vkGetPhysicalDeviceMemoryProperties(physical, &offered);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || wanted & ~offered.memoryTypes[type].propertyFlags)
        if (++type == offered.memoryTypeCount) fail("The device has no suitable memory.");
    VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                       .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, type};
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(device, &info, NULL, &memory));
    return memory;
}

static VkDeviceSize padded(VkDeviceSize bytes) {
    VkDeviceSize alignment = number(manifest, "alignment");
    return bytes ? (bytes + alignment - 1) / alignment * alignment : alignment;
}

static Buffer create_buffer(VkDeviceSize bytes, bool on_host) {
    VkDeviceSize alignment = number(manifest, "alignment");
    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = padded(bytes) + alignment, // a driver need not align a buffer as far as the shaders assume
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                 VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
    };
    Buffer buffer = {0};
    CHECK(vkCreateBuffer(device, &info, NULL, &buffer.handle));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, buffer.handle, &needs);
    VkMemoryPropertyFlags visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkDeviceMemory memory = allocate(needs, on_host ? visible : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    CHECK(vkBindBufferMemory(device, buffer.handle, memory, 0));
    if (on_host) {
        CHECK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&buffer.mapped));
    } else {
        VkBufferDeviceAddressInfo query = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, buffer.handle};
        VkDeviceAddress start = vkGetBufferDeviceAddress(device, &query);
        buffer.lead = -start % alignment;
        buffer.address = start + buffer.lead;
    }
    return buffer;
}

static const VkImageSubresourceRange WHOLE_IMAGE = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};

static VkBufferImageCopy all_texels(Resource *image, VkDeviceSize offset) {
    json_t *extent = get(image->entry, "extent");
    return (VkBufferImageCopy){.bufferOffset = offset,
                               .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                               .imageExtent = {element(extent, 0), element(extent, 1), element(extent, 2)}};
}

static void create_image(Resource *image) {
    json_t *entry = image->entry;
    bool volume = number(entry, "dimensions") == 3;
    VkImageCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
        .imageType = volume ? VK_IMAGE_TYPE_3D : VK_IMAGE_TYPE_2D,
        .format = number(entry, "format"),
        .extent = all_texels(image, 0).imageExtent,
        .mipLevels = 1,
        .arrayLayers = 1,
        .samples = VK_SAMPLE_COUNT_1_BIT,
        .usage = number(entry, "usage"),
    };
    CHECK(vkCreateImage(device, &info, NULL, &image->image));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(device, image->image, &needs);
    CHECK(vkBindImageMemory(device, image->image, allocate(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT), 0));
    if (!(info.usage & (VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_SAMPLED_BIT))) return;
    VkImageViewCreateInfo view = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
        .image = image->image,
        .viewType = volume ? VK_IMAGE_VIEW_TYPE_3D : VK_IMAGE_VIEW_TYPE_2D,
        .format = info.format,
        .subresourceRange = WHOLE_IMAGE,
    };
    CHECK(vkCreateImageView(device, &view, NULL, &image->view));
}

static VkSampler create_sampler(json_t *entry) {
    VkSamplerCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO, .borderColor = number(entry, "border")};
    info.magFilter = info.minFilter = number(entry, "filter");
    info.addressModeU = info.addressModeV = info.addressModeW = number(entry, "address_mode");
    VkSampler sampler;
    CHECK(vkCreateSampler(device, &info, NULL, &sampler));
    return sampler;
}

static void load(Resource *resource, const char *directory, const char *name) {
    size_t size;
    char *bytes = read_file(directory, name, &size);
    if (size > number(resource->entry, "bytes")) fail("%s is too long for %s.", name, text(resource->entry, "name"));
    memcpy(resource->staging.mapped, bytes, size);
    free(bytes);
}

static void create_resources(void) {
    json_t *buffers = get(manifest, "buffers"), *images = get(manifest, "images");
    size_t buffer_count = json_array_size(buffers);
    resource_count = buffer_count + json_array_size(images);
    resources = calloc(resource_count + 1, sizeof *resources);
    for (size_t i = 0; i < resource_count; i++) {
        Resource *resource = &resources[i];
        resource->entry = i < buffer_count ? json_array_get(buffers, i) : json_array_get(images, i - buffer_count);
        VkDeviceSize bytes = number(resource->entry, "bytes");
        if (i < buffer_count) resource->buffer = create_buffer(bytes, false);
        else create_image(resource);
        resource->staging = create_buffer(bytes, true);
        memset(resource->staging.mapped, 0xA5, padded(bytes)); // so that it shows if the work counts on zeros
        if (has(resource->entry, "file")) load(resource, folder, text(resource->entry, "file"));
    }
}

// ---- Kernels

static void create_layout(Kernel *kernel) {
    json_t *bindings = get(kernel->entry, "bindings"), *binding;
    size_t index;
    json_array_foreach (bindings, index, binding) {
        if (number(binding, "set") >= kernel->set_count) kernel->set_count = number(binding, "set") + 1;
    }
    if (kernel->set_count > MAX_SETS || json_array_size(bindings) > MAX_BINDINGS)
        fail("A kernel has too many bindings.");
    for (uint32_t set = 0; set < kernel->set_count; set++) {
        VkDescriptorSetLayoutBinding own[MAX_BINDINGS];
        VkDescriptorSetLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                .pBindings = own};
        json_array_foreach (bindings, index, binding) {
            if (number(binding, "set") == set)
                own[info.bindingCount++] = (VkDescriptorSetLayoutBinding){
                    number(binding, "binding"), number(binding, "type"), 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
        }
        CHECK(vkCreateDescriptorSetLayout(device, &info, NULL, &kernel->sets[set]));
    }
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, number(kernel->entry, "push_constant_bytes")};
    VkPipelineLayoutCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       NULL,
                                       0,
                                       kernel->set_count,
                                       kernel->sets,
                                       range.size > 0,
                                       &range};
    CHECK(vkCreatePipelineLayout(device, &info, NULL, &kernel->layout));
}

static void create_pipeline(Kernel *kernel) {
    json_t *entry = kernel->entry;
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO};
    code.pCode = (uint32_t *)read_file(folder, text(entry, "file"), &code.codeSize);
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo lanes = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, NULL,
        number(entry, "subgroup_size")};
    VkPipelineRobustnessCreateInfoEXT robust = {.sType = VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO_EXT};
    robust.storageBuffers = robust.uniformBuffers = VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_ROBUST_BUFFER_ACCESS_2_EXT;
    if (json_is_true(get(entry, "robust_images")))
        robust.images = VK_PIPELINE_ROBUSTNESS_IMAGE_BEHAVIOR_ROBUST_IMAGE_ACCESS_2_EXT;
    bool full = json_is_true(get(entry, "full_subgroups"));
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .pNext = json_is_true(get(entry, "robust_buffers")) ? &robust : NULL,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = can_pin(lanes.requiredSubgroupSize) ? &lanes : NULL,
                  .flags = full ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = text(entry, "entry")},
        .layout = kernel->layout,
    };
    CHECK(vkCreateShaderModule(device, &code, NULL, &info.stage.module));
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &kernel->pipeline));
    vkDestroyShaderModule(device, info.stage.module, NULL);
    free((void *)code.pCode);
}

static void create_kernels(void) {
    kernel_count = json_array_size(get(manifest, "kernels"));
    kernels = calloc(kernel_count + 1, sizeof *kernels);
    for (size_t i = 0; i < kernel_count; i++) {
        kernels[i].entry = json_array_get(get(manifest, "kernels"), i);
        create_layout(&kernels[i]);
        create_pipeline(&kernels[i]);
    }
}

// ---- Steps

typedef struct {
    VkBuffer buffer;
    VkDeviceSize offset;
    VkDeviceAddress address;
} Place;

// Of an object with "buffer" and "offset".
static Place place(json_t *object) {
    Buffer *buffer = &resource_named(text(object, "buffer"))->buffer;
    VkDeviceSize offset = number(object, "offset");
    return (Place){buffer->handle, buffer->lead + offset, buffer->address + offset};
}

static void barrier(VkCommandBuffer commands, VkFlags64 src_stages, VkFlags64 src_access, VkFlags64 dst_stages,
                    VkFlags64 dst_access) {
    VkMemoryBarrier2 memory = {
        VK_STRUCTURE_TYPE_MEMORY_BARRIER_2, NULL, src_stages, src_access, dst_stages, dst_access};
    VkDependencyInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEPENDENCY_INFO, .memoryBarrierCount = 1, .pMemoryBarriers = &memory};
    vkCmdPipelineBarrier2(commands, &info);
}

static void bind_descriptors(VkCommandBuffer commands, Kernel *kernel, json_t *given) {
    json_t *bindings = get(kernel->entry, "bindings"), *binding;
    size_t index;
    VkDescriptorPoolSize sizes[MAX_BINDINGS];
    json_array_foreach (bindings, index, binding) sizes[index] = (VkDescriptorPoolSize){number(binding, "type"), 1};
    VkDescriptorPoolCreateInfo pool = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, NULL, 0, kernel->set_count, json_array_size(bindings), sizes};
    VkDescriptorSetAllocateInfo request = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL, VK_NULL_HANDLE,
                                           kernel->set_count, kernel->sets};
    VkDescriptorSet sets[MAX_SETS];
    CHECK(vkCreateDescriptorPool(device, &pool, NULL, &request.descriptorPool));
    CHECK(vkAllocateDescriptorSets(device, &request, sets));
    json_array_foreach (bindings, index, binding) {
        json_t *value = json_array_get(given, index);
        VkDescriptorBufferInfo buffer = {0};
        VkDescriptorImageInfo image = {.imageLayout = VK_IMAGE_LAYOUT_GENERAL};
        if (has(value, "buffer"))
            buffer = (VkDescriptorBufferInfo){place(value).buffer, place(value).offset, number(value, "bytes")};
        if (has(value, "image")) image.imageView = resource_named(text(value, "image"))->view;
        if (has(value, "sampler")) image.sampler = create_sampler(get(value, "sampler"));
        VkWriteDescriptorSet write = {
            .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
            .dstSet = sets[number(binding, "set")],
            .dstBinding = number(binding, "binding"),
            .descriptorCount = 1,
            .descriptorType = number(binding, "type"),
            .pImageInfo = &image,
            .pBufferInfo = &buffer,
        };
        vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
    }
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->layout, 0, kernel->set_count, sets, 0,
                            NULL);
}

static void record_dispatch(VkCommandBuffer commands, json_t *step) {
    Kernel *kernel = kernel_named(text(step, "kernel"));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->pipeline);
    if (kernel->set_count) bind_descriptors(commands, kernel, get(step, "bindings"));

    char *constants = from_hex(text(step, "push_constants"));
    uint32_t size = number(kernel->entry, "push_constant_bytes");
    json_t *reference;
    size_t index;
    json_array_foreach (get(step, "addresses"), index, reference) {
        VkDeviceAddress address = place(reference).address;
        memcpy(constants + number(reference, "at"), &address, sizeof address);
    }
    if (size) vkCmdPushConstants(commands, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, size, constants);
    free(constants);

    if (has(step, "indirect")) {
        Place grid = place(get(step, "indirect"));
        vkCmdDispatchIndirect(commands, grid.buffer, grid.offset);
    } else {
        json_t *groups = get(step, "groups");
        vkCmdDispatch(commands, element(groups, 0), element(groups, 1), element(groups, 2));
    }
}

static void record_copy(VkCommandBuffer commands, json_t *source, json_t *target, VkDeviceSize bytes) {
    Resource *from = has(source, "image") ? resource_named(text(source, "image")) : NULL;
    Resource *to = has(target, "image") ? resource_named(text(target, "image")) : NULL;
    VkImageLayout general = VK_IMAGE_LAYOUT_GENERAL;
    if (from && to) {
        VkBufferImageCopy all = all_texels(from, 0);
        VkImageCopy region = {all.imageSubresource, {0}, all.imageSubresource, {0}, all.imageExtent};
        vkCmdCopyImage(commands, from->image, general, to->image, general, 1, &region);
    } else if (from) {
        VkBufferImageCopy region = all_texels(from, place(target).offset);
        vkCmdCopyImageToBuffer(commands, from->image, general, place(target).buffer, 1, &region);
    } else if (to) {
        VkBufferImageCopy region = all_texels(to, place(source).offset);
        vkCmdCopyBufferToImage(commands, place(source).buffer, to->image, general, 1, &region);
    } else {
        VkBufferCopy region = {place(source).offset, place(target).offset, bytes};
        vkCmdCopyBuffer(commands, place(source).buffer, place(target).buffer, 1, &region);
    }
}

static void record_step(VkCommandBuffer commands, json_t *step) {
    if (is(step, "op", "barrier")) {
        barrier(commands, number(step, "srcStageMask"), number(step, "srcAccessMask"), number(step, "dstStageMask"),
                number(step, "dstAccessMask"));
    } else if (is(step, "op", "dispatch")) {
        record_dispatch(commands, step);
    } else if (is(step, "op", "fill")) {
        Place target = place(get(step, "target"));
        vkCmdFillBuffer(commands, target.buffer, target.offset, number(step, "bytes"), number(step, "word"));
    } else if (is(step, "op", "update")) {
        Place target = place(get(step, "target"));
        char *data = from_hex(text(step, "data"));
        vkCmdUpdateBuffer(commands, target.buffer, target.offset, number(step, "bytes"), data);
        free(data);
    } else if (is(step, "op", "copy")) {
        record_copy(commands, get(step, "source"), get(step, "target"), number(step, "bytes"));
    } else {
        fail("This program does not know the step \"%s\".", text(step, "op"));
    }
}

// ---- Contents in, steps, results out

static void record_upload(VkCommandBuffer commands, Resource *resource) {
    if (!resource->image) {
        VkBufferCopy region = {0, resource->buffer.lead, padded(number(resource->entry, "bytes"))};
        vkCmdCopyBuffer(commands, resource->staging.handle, resource->buffer.handle, 1, &region);
        return;
    }
    VkImageMemoryBarrier to_general = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
        .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
        .newLayout = VK_IMAGE_LAYOUT_GENERAL,
        .image = resource->image,
        .subresourceRange = WHOLE_IMAGE,
    };
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0,
                         NULL, 1, &to_general);
    VkBufferImageCopy region = all_texels(resource, 0);
    vkCmdCopyBufferToImage(commands, resource->staging.handle, resource->image, VK_IMAGE_LAYOUT_GENERAL, 1, &region);
}

static void record_download(VkCommandBuffer commands, Resource *resource) {
    if (resource->image) {
        VkBufferImageCopy region = all_texels(resource, 0);
        vkCmdCopyImageToBuffer(commands, resource->image, VK_IMAGE_LAYOUT_GENERAL, resource->staging.handle, 1,
                               &region);
    } else {
        VkBufferCopy region = {resource->buffer.lead, 0, padded(number(resource->entry, "bytes"))};
        vkCmdCopyBuffer(commands, resource->buffer.handle, resource->staging.handle, 1, &region);
    }
}

static void run(int runs) {
    VkCommandBufferAllocateInfo request = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, command_pool,
                                           VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    VkCommandBuffer commands;
    CHECK(vkAllocateCommandBuffers(device, &request, &commands));
    CHECK(vkBeginCommandBuffer(commands,
                               &(VkCommandBufferBeginInfo){.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    for (size_t i = 0; i < resource_count; i++) record_upload(commands, &resources[i]);
    json_t *step;
    size_t index;
    while (runs--)
        json_array_foreach (get(manifest, "steps"), index, step) record_step(commands, step);
    barrier(commands, VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT, VK_ACCESS_2_MEMORY_WRITE_BIT,
            VK_PIPELINE_STAGE_2_TRANSFER_BIT, VK_ACCESS_2_TRANSFER_READ_BIT | VK_ACCESS_2_TRANSFER_WRITE_BIT);
    for (size_t i = 0; i < resource_count; i++) record_download(commands, &resources[i]);
    barrier(commands, VK_PIPELINE_STAGE_2_TRANSFER_BIT, VK_ACCESS_2_TRANSFER_WRITE_BIT, VK_PIPELINE_STAGE_2_HOST_BIT,
            VK_ACCESS_2_HOST_READ_BIT);
    CHECK(vkEndCommandBuffer(commands));
    VkSubmitInfo submit = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    CHECK(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));
}

// Of a buffer that holds one uint32 or uint64.
static uint64_t value_of(Resource *resource) {
    void *bytes = resource->staging.mapped;
    return is(resource->entry, "type", "uint64") ? *(uint64_t *)bytes : *(uint32_t *)bytes;
}

// An overflow comes first: work on cut-off data may set any fault.
static int verdict(void) {
    for (Resource *one = resources; one < resources + resource_count; one++)
        if (is(one->entry, "role", "overflow") && value_of(one) > number(one->entry, "capacity")) {
            fprintf(stderr, "%s needed a capacity of %llu.\n", text(one->entry, "stage"),
                    (unsigned long long)value_of(one));
            return OVERFLOWED;
        }
    int status = 0;
    for (Resource *one = resources; one < resources + resource_count; one++)
        if (is(one->entry, "role", "fault") && value_of(one)) {
            fprintf(stderr, "%s: %s\n", text(one->entry, "error"), text(one->entry, "message"));
            if (!json_is_true(get(one->entry, "warning"))) status = FAULT;
        }
    return status;
}

static void save_results(const char *directory) {
    for (Resource *one = resources; one < resources + resource_count; one++) {
        if (!is(one->entry, "role", "output") && !is(one->entry, "role", "inout")) continue;
        size_t size = number(one->entry, "bytes");
        if (has(one->entry, "length")) {
            uint64_t rows = value_of(resource_named(text(one->entry, "length")));
            uint64_t capacity = element(get(one->entry, "shape"), 0);
            size = (rows < capacity ? rows : capacity) * number(one->entry, "row_bytes");
        }
        FILE *file = open_in(directory, text(one->entry, "name"), "wb");
        if (fwrite(one->staging.mapped, 1, size, file) != size || fclose(file)) fail("Cannot write the results.");
    }
}

int main(int argc, char **argv) {
    if (argc < 3) fail("Usage: replay FOLDER RESULTS [--device NAME] [--runs N] [--no-validation] [BUFFER=FILE ...]");
    const char *wanted = "";
    bool validate = true;
    int runs = 1, next = 3;
    for (; next < argc && !strncmp(argv[next], "--", 2); next++) {
        if (!strcmp(argv[next], "--no-validation")) validate = false;
        else if (!strcmp(argv[next], "--device") && next + 1 < argc) wanted = argv[++next];
        else if (!strcmp(argv[next], "--runs") && next + 1 < argc) runs = atoi(argv[++next]);
        else fail("Cannot use the option %s.", argv[next]);
    }
    size_t size;
    json_error_t error;
    char *json = read_file(folder = argv[1], "manifest.json", &size);
    if (!(manifest = json_loadb(json, size, 0, &error))) fail("manifest.json, line %d: %s", error.line, error.text);
    if (number(manifest, "format") != 1) fail("This program reads only format 1.");

    physical = choose_device(create_instance(validate), wanted);
    check_limits(get(manifest, "requires"));
    create_device(get(manifest, "requires"));
    create_resources();
    create_kernels();
    for (; next < argc; next++) {
        char *path = strchr(argv[next], '=');
        if (!path) fail("%s is not BUFFER=FILE.", argv[next]);
        *path++ = 0;
        load(resource_named(argv[next]), "", path);
    }
    run(runs);
    int status = verdict();
    if (status == 0) save_results(argv[2]);
    _Exit(status); // the system frees everything; the layer's and the driver's exit handlers expect a closed device
}
