// The Vulkan loader and instance.

#include "runtime/vulkan/Loader.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <mutex>
#include <pthread.h>
#include <string_view>
#include <unistd.h>

namespace frit::runtime::vulkan {

constexpr const char *kValidationLayer = "VK_LAYER_KHRONOS_validation";

bool isValidating() {
  static const bool validating = [] {
    const char *value = std::getenv("FRIT_VULKAN_VALIDATE");
    return value && *value && std::string_view(value) != "0";
  }();
  return validating;
}

namespace {

/// What the validation layer has said since the last check.
struct Messages {
  std::mutex mutex;
  std::string text;

  static Messages &get() {
    static auto *messages = new Messages;
    return *messages;
  }
};

} // namespace

static VkBool32 keepMessage(VkDebugUtilsMessageSeverityFlagBitsEXT,
                            VkDebugUtilsMessageTypeFlagsEXT,
                            const VkDebugUtilsMessengerCallbackDataEXT *data,
                            void *) {
  std::lock_guard lock(Messages::get().mutex);
  Messages::get().text.append("\n").append(data->pMessage);
  return VK_FALSE;
}

static std::string takeMessages() {
  std::lock_guard lock(Messages::get().mutex);
  return std::exchange(Messages::get().text, {});
}

static Status explain(VkResult result) {
  switch (result) {
  case VK_ERROR_OUT_OF_HOST_MEMORY:
    return {FRIT_OUT_OF_MEMORY, "the host is out of memory"};
  case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    return {FRIT_OUT_OF_MEMORY, "the Vulkan device is out of memory"};
  case VK_ERROR_TOO_MANY_OBJECTS:
    return {FRIT_OUT_OF_MEMORY, "the Vulkan device has too many objects"};
  case VK_ERROR_DEVICE_LOST:
    return {FRIT_DEVICE_ERROR, "the Vulkan device was lost"};
  case VK_ERROR_INCOMPATIBLE_DRIVER:
    return {FRIT_UNAVAILABLE, "the Vulkan loader found no driver"};
  case VK_ERROR_INITIALIZATION_FAILED:
    return {FRIT_UNAVAILABLE, "the Vulkan driver failed to initialise"};
  case VK_ERROR_LAYER_NOT_PRESENT:
    return error(FRIT_UNAVAILABLE, "FRIT_VULKAN_VALIDATE is set, but ",
                 kValidationLayer, " is not installed");
  default:
    return error(FRIT_DEVICE_ERROR, "the Vulkan driver gave VkResult ", result);
  }
}

Status check(VkResult result, const char *action) {
  std::string messages = isValidating() ? takeMessages() : std::string();
  if (result < VK_SUCCESS) {
    Status cause = explain(result);
    return error(cause.code, "cannot ", action, ": ", cause.message, messages);
  }
  if (!messages.empty())
    return error(FRIT_DEVICE_ERROR, "cannot ", action,
                 ": the Vulkan validation layer reports:", messages);
  return {};
}

static Status openLoader() {
  void *library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  void *entry = library ? dlsym(library, "vkGetInstanceProcAddr") : nullptr;
  if (!entry)
    return error(FRIT_UNAVAILABLE,
                 "cannot load the Vulkan loader: ", dlerror());
  volkInitializeCustom(reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry));
  return {};
}

/// Mesa's exit handler joins its threads. A forked child has none of them, and
/// gives their stacks to new ones, so there it would crash or hang. The handler
/// that is registered last runs first, and this one keeps the rest from
/// running.
static void skipInheritedExitHandlers() {
  auto leave = [](int status, void *) {
    std::fflush(nullptr);
    _exit(status);
  };
  on_exit(leave, nullptr);
}

Status createInstance(VkInstance &instance, uint32_t &version) {
  FRIT_TRY(openLoader());
  pthread_atfork(nullptr, nullptr, skipInheritedExitHandlers);
  version = std::min(volkGetInstanceVersion(), VK_API_VERSION_1_3);
  if (version < VK_API_VERSION_1_1)
    return error(FRIT_UNAVAILABLE, "the Vulkan loader is older than 1.1");

  VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                .pEngineName = "Frit",
                                .apiVersion = version};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  const auto hazards =
      VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  VkValidationFeaturesEXT checks{.sType =
                                     VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                 .enabledValidationFeatureCount = 1,
                                 .pEnabledValidationFeatures = &hazards};
  const char *extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                              VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  if (isValidating()) {
    info.pNext = &checks;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &kValidationLayer;
    info.enabledExtensionCount = std::size(extensions);
    info.ppEnabledExtensionNames = extensions;
  }
  FRIT_TRY(check(vkCreateInstance(&info, nullptr, &instance), "start Vulkan"));
  volkLoadInstance(instance);
  if (!isValidating())
    return {};

  VkDebugUtilsMessengerCreateInfoEXT listener{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                     VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
      .pfnUserCallback = keepMessage};
  VkDebugUtilsMessengerEXT messenger;
  return check(
      vkCreateDebugUtilsMessengerEXT(instance, &listener, nullptr, &messenger),
      "listen to the validation layer");
}

} // namespace frit::runtime::vulkan
