// Read a .safetensors file.
//
// The header's size and depth are bounded before the JSON parser sees it.

#include "runtime/Safetensors.h"

#include "runtime/JsonNesting.h"
#include "runtime/Tensors.h"

#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>

using namespace frit::runtime;
using nlohmann::json;

constexpr uint64_t kMaxHeaderBytes = 32 << 20;

template <typename... Parts>
static Status invalid(const Parts &...parts) {
  return error(FRIT_INVALID_ARGUMENT, parts...);
}

static std::optional<DLDataType> parseType(std::string_view name) {
  static constexpr std::pair<std::string_view, DLDataType> kTypes[] = {
      {"BOOL", {FRIT_DL_BOOL, 8, 1}},
      {"BF16", {kDLBfloat, 16, 1}},
      {"F16", {kDLFloat, 16, 1}},
      {"F32", {kDLFloat, 32, 1}},
      {"F64", {kDLFloat, 64, 1}},
      {"I8", {kDLInt, 8, 1}},
      {"I16", {kDLInt, 16, 1}},
      {"I32", {kDLInt, 32, 1}},
      {"I64", {kDLInt, 64, 1}},
      {"U8", {kDLUInt, 8, 1}},
      {"U16", {kDLUInt, 16, 1}},
      {"U32", {kDLUInt, 32, 1}},
      {"U64", {kDLUInt, 64, 1}},
      {"F8_E4M3", {FRIT_DL_FLOAT8_E4M3FN, 8, 1}},
      {"F8_E5M2", {FRIT_DL_FLOAT8_E5M2, 8, 1}}};
  for (auto [known, type] : kTypes)
    if (known == name)
      return type;
  return std::nullopt;
}

/// Unlike the library's conversion, takes no fraction and wraps nothing round.
static Status readSizes(const json &fields, const char *key,
                        std::vector<int64_t> &sizes) {
  auto isSize = [](const json &value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
  };
  auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), isSize))
    return invalid("expected '", key, "' to be a list of sizes");
  list->get_to(sizes);
  return {};
}

Status Safetensors::readHeader(std::string_view text) {
  if (nestsTooDeeply(text))
    return invalid("expected a header with at most ", kMaxJsonNesting,
                   " levels of nesting, found more");
  json header;
  try {
    header = json::parse(text);
  } catch (const json::exception &failure) {
    // It quotes the last token, which may be most of the header.
    return invalid("the header is not JSON: ",
                   std::string_view(failure.what()).substr(0, 200));
  }
  if (!header.is_object())
    return invalid("the header is not a JSON object");

  auto read = [](const json &fields, Entry &entry) -> Status {
    auto type = fields.find("dtype");
    if (type == fields.end() || !type->is_string())
      return invalid("expected an object with a 'dtype'");
    type->get_to(entry.type);
    FRIT_TRY(readSizes(fields, "shape", entry.shape));
    return readSizes(fields, "data_offsets", entry.offsets);
  };
  for (const auto &[name, fields] : header.items())
    if (name != kMetadata)
      FRIT_TRY(at("tensor '" + name + "'", read(fields, entries[name])));
  return {};
}

Status Safetensors::open(std::string_view file) {
  if (file.size() < kLengthBytes)
    return invalid("not a .safetensors file");
  uint64_t length;
  std::memcpy(&length, file.data(), kLengthBytes);
  file.remove_prefix(kLengthBytes);
  if (length > file.size())
    return invalid("expected a header of ", length,
                   " bytes, found the file's end after ", file.size());
  if (length > kMaxHeaderBytes)
    return invalid("expected a header of at most ", kMaxHeaderBytes,
                   " bytes, found ", length);
  data = file.substr(length);
  return readHeader(file.substr(0, length));
}

std::string Safetensors::listNames() const {
  constexpr size_t kMost = 8;
  std::string names;
  for (size_t count = 0; const auto &[name, entry] : entries) {
    if (count++ == kMost)
      return names + ", ...";
    names += concat(names.empty() ? "'" : ", '", name, "'");
  }
  return names.empty() ? "no tensor" : names;
}

Status Safetensors::locate(const Entry &entry, Tensor &tensor) const {
  std::optional<DLDataType> type = parseType(entry.type);
  if (!type)
    return invalid("the type '", entry.type, "' is not one of Frit's");
  const std::vector<int64_t> &offsets = entry.offsets;
  if (offsets.size() != 2 || offsets[0] > offsets[1] ||
      offsets[1] > std::ssize(data))
    return invalid("expected offsets within the ", data.size(),
                   " bytes of data, found ", describe(offsets));

  int64_t bytes = type->bits / 8;
  for (int64_t extent : entry.shape)
    if (__builtin_mul_overflow(bytes, extent, &bytes))
      return invalid("no tensor can have the shape ", describe(entry.shape));
  if (bytes != offsets[1] - offsets[0])
    return invalid("expected ", bytes, " bytes of data, found ",
                   offsets[1] - offsets[0]);
  tensor = {*type, entry.shape, data.substr(offsets[0], bytes)};
  return {};
}

Status Safetensors::find(const std::string &name, Tensor &tensor) const {
  auto found = entries.find(name);
  if (found == entries.end())
    return invalid("expected a tensor '", name, "', found ", listNames());
  return at("tensor '" + name + "'", locate(found->second, tensor));
}
