// Reads and writes plans as JSON, and puts them into a module.

#include "api/compiler/Plans.h"

#include "api/compiler/SourceText.h"
#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Plans.h"
#include "runtime/JsonNesting.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
namespace json = llvm::json;

namespace frit {

constexpr int64_t kVersion = 1;

namespace {
struct File {
  Plans kernels;
};
} // namespace

static bool fromJSON(const json::Value &value, File &file, json::Path path) {
  json::ObjectMapper object(value, path);
  int64_t version = 0;
  if (!object || !object.map("frit_plans", version))
    return false;
  if (version != kVersion) {
    path.field("frit_plans").report("expected the version 1");
    return false;
  }
  if (!object.map("kernels", file.kernels))
    return false;
  for (const auto &[key, plan] : file.kernels)
    if (key.empty() || plan.contains("")) {
      path.field("kernels").report("expected no empty name");
      return false;
    }
  return true;
}

llvm::Expected<Plans> parsePlans(StringRef text, StringRef name) {
  auto decoded = decodeSource({text, name}, "plans");
  if (!decoded)
    return decoded.takeError();
  if (runtime::nestsTooDeeply((*decoded)->getBuffer()))
    return llvm::createFileError(
        name, llvm::createStringError(
                  "expected at most %d levels of nesting, found more",
                  runtime::kMaxJsonNesting));
  llvm::Expected<json::Value> value = json::parse((*decoded)->getBuffer());
  if (!value)
    return llvm::createFileError(name, value.takeError());
  File file;
  json::Path::Root root("plans");
  if (!fromJSON(*value, file, root))
    return llvm::createFileError(name, root.getError());
  return std::move(file.kernels);
}

std::string printPlans(const Plans &plans) {
  json::Object kernels;
  for (const auto &[key, plan] : plans) {
    json::Object values;
    for (const auto &[name, value] : plan)
      values[name] = value;
    kernels[key] = std::move(values);
  }
  json::Value file =
      json::Object{{"frit_plans", kVersion}, {"kernels", std::move(kernels)}};
  return llvm::formatv("{0:2}\n", file);
}

void setPlans(ModuleOp module, const Plans &plans) {
  Builder builder(module.getContext());
  NamedAttrList kernels;
  for (const auto &[key, plan] : plans) {
    NamedAttrList values;
    for (const auto &[name, value] : plan)
      values.append(name, builder.getI64IntegerAttr(value));
    kernels.append(key, builder.getDictionaryAttr(values));
  }
  module->setAttr(kernel::kPlansAttr, builder.getDictionaryAttr(kernels));
}

std::map<std::string, Tunables> listTunables(ModuleOp lowered) {
  std::map<std::string, Tunables> byKey;
  for (Operation *entry : lowered.getOps<kernel::EntryOp>()) {
    auto key = entry->getAttrOfType<StringAttr>(kernel::kKeyAttr);
    if (!key)
      continue;
    Tunables &tunables = byKey[key.str()];
    for (NamedAttribute tunable : NamedAttrList(
             entry->getAttrOfType<DictionaryAttr>(kernel::kTunablesAttr)))
      if (auto values = dyn_cast<DenseI64ArrayAttr>(tunable.getValue()))
        tunables.emplace(tunable.getName().str(), values.asArrayRef());
  }
  return byKey;
}

bool offers(const Tunables &tunables, const std::string &name, int64_t value) {
  auto found = tunables.find(name);
  return found != tunables.end() && llvm::is_contained(found->second, value);
}

bool matchPlans(ModuleOp lowered, const Plans &plans) {
  bool matches = false;
  for (const auto &[key, tunables] : listTunables(lowered)) {
    auto plan = plans.find(key);
    if (plan == plans.end())
      continue;
    matches = true;
    for (const auto &[name, value] : plan->second) {
      if (offers(tunables, name, value))
        continue;
      InFlightDiagnostic warning =
          emitWarning(UnknownLoc::get(lowered.getContext()))
          << "ignoring " << name << "=" << value << " in the plan " << key;
      if (auto values = tunables.find(name); values != tunables.end())
        warning << ": expected one of " << ArrayRef(values->second);
      else
        warning << ": its kernel has no such parameter";
    }
  }
  return matches;
}

} // namespace frit
