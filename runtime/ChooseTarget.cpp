// Pick one of a file's targets.
//
// All parts are verified, so a damaged file fails on every host alike.

#include "runtime/ChooseTarget.h"

#include "runtime/Devices.h"
#include "runtime/ModuleFile.h"

#include <algorithm>
#include <cstdlib>

using namespace frit;
using namespace frit::runtime;

/// Of two modules for one back end, the more capable asks more of its device.
static uint64_t getDemands(const Module &module) {
  const format::ModuleT &tables = module.getTables();
  constexpr std::string_view kCuda = "cuda:sm_";
  if (!tables.target.starts_with(kCuda))
    return tables.requirements.size();
  char *suffix;
  uint64_t version = std::strtoul(&tables.target[kCuda.size()], &suffix, 10);
  return 2 * version + (*suffix == 'a');
}

static bool canRun(FritDevice *device, const Module &module) {
  FritBackend backend = module.getInfo().backend;
  if (device ? device->info.backend != backend
             : !findDevice(backend, 0, device).ok())
    return false;
  std::unique_ptr<Executable> executable;
  return device->claim().ok() &&
         device->device->load(module.getCode(), executable).ok();
}

Status runtime::loadBestTarget(std::span<const uint8_t> file,
                               FritDevice *device,
                               std::shared_ptr<const Module> &module) {
  std::vector<std::shared_ptr<const Module>> parts;
  for (std::span<const uint8_t> part : splitModuleFile(file))
    FRIT_TRY(Module::load(part, parts.emplace_back()));
  module = parts.front();
  if (parts.size() == 1)
    return {};

  auto getBackend = [](const auto &part) { return part->getInfo().backend; };
  std::vector<FritBackend> order;
  std::ranges::transform(parts, std::back_inserter(order), getBackend);
  std::ranges::sort(parts, [&](const auto &a, const auto &b) {
    if (getBackend(a) == getBackend(b))
      return getDemands(*a) > getDemands(*b);
    return std::ranges::find(order, getBackend(a)) <
           std::ranges::find(order, getBackend(b));
  });
  for (const std::shared_ptr<const Module> &part : parts) {
    // If none runs, creating an instance of this one says what is lacking.
    if (device && device->info.backend == getBackend(part))
      module = part;
    if (canRun(device, *part)) {
      module = part;
      break;
    }
  }
  return {};
}
