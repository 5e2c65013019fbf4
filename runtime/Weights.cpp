//===- Weights.cpp - The tensors of a .safetensors file -------------------===//
//
// A file is the length of its header in 8 bytes, the header as a JSON object,
// and the elements of all tensors.
//
//===----------------------------------------------------------------------===//

#include "runtime/Weights.h"

#include <cstring>
#include <nlohmann/json.hpp>

using namespace frit::runtime;

template <typename... Parts>
static Status invalid(const Parts &...parts) {
  return error(FRIT_INVALID_ARGUMENT, parts...);
}

static std::optional<DLDataType> parseType(std::string_view name) {
  static constexpr std::pair<std::string_view, DLDataType> kTypes[] = {
      {"BOOL", {FRIT_DL_BOOL, 8, 1}}, {"BF16", {kDLBfloat, 16, 1}},
      {"F16", {kDLFloat, 16, 1}},     {"F32", {kDLFloat, 32, 1}},
      {"F64", {kDLFloat, 64, 1}},     {"I8", {kDLInt, 8, 1}},
      {"I16", {kDLInt, 16, 1}},       {"I32", {kDLInt, 32, 1}},
      {"I64", {kDLInt, 64, 1}},       {"U8", {kDLUInt, 8, 1}},
      {"U16", {kDLUInt, 16, 1}},      {"U32", {kDLUInt, 32, 1}},
      {"U64", {kDLUInt, 64, 1}}};
  for (auto [known, type] : kTypes)
    if (known == name)
      return type;
  return std::nullopt;
}

Status Weights::readHeader() {
  uint64_t length;
  if (file.get().size() < sizeof(length))
    return invalid("not a .safetensors file");
  std::memcpy(&length, file.get().data(), sizeof(length));
  std::span<char> rest = file.get().subspan(sizeof(length));
  if (length > rest.size())
    return invalid("expected a header of ", length,
                   " bytes, found the file's end after ", rest.size());
  data = rest.subspan(length);

  std::string place = "the header";
  try {
    auto header = nlohmann::json::parse(rest.data(), rest.data() + length);
    if (!header.is_object())
      return invalid("the header is not a JSON object");
    header.erase("__metadata__");
    for (const auto &[name, fields] : header.items()) {
      place = "tensor '" + name + "'";
      Entry &entry = entries[name];
      fields.at("dtype").get_to(entry.type);
      fields.at("shape").get_to(entry.shape);
      fields.at("data_offsets").at(0).get_to(entry.begin);
      fields.at("data_offsets").at(1).get_to(entry.end);
    }
  } catch (const nlohmann::json::exception &failure) {
    return invalid(place, " is malformed: ", failure.what());
  }
  return {};
}

Status Weights::load() {
  FRIT_TRY(at(path, file.open(path.c_str())));
  return at(path, readHeader());
}

Status Weights::place(Entry &entry) {
  std::optional<DLDataType> type = parseType(entry.type);
  if (!type)
    return invalid("the type '", entry.type, "' is not one of Frit's");
  if (entry.begin > entry.end || entry.end > data.size())
    return invalid("expected offsets within the ", data.size(),
                   " bytes of data, found [", entry.begin, ", ", entry.end,
                   "]");
  uint64_t elementBytes = type->bits / 8, bytes = elementBytes;
  for (int64_t extent : entry.shape)
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes))
      return invalid("the extent ", extent, " is out of range");
  if (bytes != entry.end - entry.begin)
    return invalid("expected ", bytes, " bytes of data, found ",
                   entry.end - entry.begin);

  void *start = data.data() + entry.begin;
  if (device.description.backend != FRIT_BACKEND_CPU ||
      reinterpret_cast<uintptr_t>(start) % elementBytes != 0) {
    FRIT_TRY(entry.copy.upload(device, start, bytes));
    start = entry.copy.at(0).handle;
  }
  entry.tensor = {.data = start,
                  .device = device.description.dlDevice,
                  .ndim = int(entry.shape.size()),
                  .dtype = *type,
                  .shape = entry.shape.data()};
  return {};
}

Status Weights::get(const std::string &name, const DLTensor *&tensor) {
  auto found = entries.find(name);
  if (found == entries.end())
    return invalid(path, ": there is no tensor '", name, "'");
  Entry &entry = found->second;
  std::scoped_lock lock(mutex);
  if (!entry.tensor)
    FRIT_TRY(at(path + ": tensor '" + name + "'", place(entry)));
  tensor = &*entry.tensor;
  return {};
}
