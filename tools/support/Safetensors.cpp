// Reads and writes .safetensors files: the length of the header in 8 bytes, the
// header as a JSON object, and the elements of all tensors.

#include "tools/support/Safetensors.h"
#include "tools/support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

using namespace llvm;

namespace frit::tools {

constexpr size_t kLengthBytes = 8;
constexpr StringLiteral kMetadata = "__metadata__";

static std::string getTypeName(ElementType type) {
  static constexpr const char *kPrefixes[] = {"I", "U", "F", "BF"};
  return type.width == 1 ? "BOOL"
                         : kPrefixes[type.kind] + std::to_string(type.width);
}

static std::optional<ElementType> parseType(StringRef name) {
  using enum ElementType::Kind;
  static constexpr ElementType kTypes[] = {
      {Signed, 1},    {Signed, 8},   {Signed, 16},   {Signed, 32},
      {Signed, 64},   {Unsigned, 8}, {Unsigned, 16}, {Unsigned, 32},
      {Unsigned, 64}, {Float, 16},   {Float, 32},    {Float, 64},
      {BFloat, 16}};
  for (ElementType type : kTypes)
    if (getTypeName(type) == name)
      return type;
  return std::nullopt;
}

/// Whether JSON text nests deeper than the parser, which recurses, should go.
static bool nestsTooDeeply(StringRef text) {
  constexpr int kDeepest = 64;
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size() && depth <= kDeepest; ++i) {
    if (text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      inString = !inString;
    else if (!inString)
      depth += (text[i] == '[' || text[i] == '{') -
               (text[i] == ']' || text[i] == '}');
  }
  return depth > kDeepest;
}

bool Safetensors::matches(StringRef contents) {
  return contents.substr(kLengthBytes).ltrim().starts_with("{");
}

Expected<Safetensors> Safetensors::open(StringRef contents) {
  assert(matches(contents));
  uint64_t length = support::endian::read64le(contents.data());
  contents = contents.drop_front(kLengthBytes);
  if (length > contents.size())
    return makeError(
        "expected a header of {0} bytes, found the file's end after {1}",
        length, contents.size());
  if (nestsTooDeeply(contents.take_front(length)))
    return makeError("the header nests too deeply");
  Expected<json::Value> header = json::parse(contents.take_front(length));
  if (!header)
    return at("the header is not JSON", header.takeError());
  Safetensors file;
  file.header = std::move(*header->getAsObject());
  file.header.erase(kMetadata);
  file.data = contents.drop_front(length);
  return file;
}

std::string Safetensors::listNames() const {
  constexpr size_t kMost = 8;
  std::vector<std::string> names;
  for (const auto &entry : header)
    names.push_back("'" + entry.first.str() + "'");
  sort(names);
  if (names.size() > kMost) {
    names.resize(kMost);
    names.emplace_back("...");
  }
  return names.empty() ? "no tensor" : join(names, ", ");
}

Expected<Array> Safetensors::read(StringRef name) const {
  if (!contains(name))
    return makeError("expected a tensor '{0}', found {1}", name, listNames());
  std::string dtype, place = "tensor '" + name.str() + "'";
  std::vector<int64_t> shape, offsets;
  json::Path::Root root("entry");
  json::ObjectMapper entry(*header.get(name), root);
  if (!entry || !entry.map("dtype", dtype) || !entry.map("shape", shape) ||
      !entry.map("data_offsets", offsets))
    return at(place, root.getError());

  std::optional<ElementType> type = parseType(dtype);
  if (!type)
    return makeError("{0}: the type '{1}' is not one of Frit's", place, dtype);
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[0] > offsets[1] ||
      size_t(offsets[1]) > data.size())
    return makeError(
        "{0}: expected offsets within the {1} bytes of data, found {2}", place,
        data.size(), interpreter::formatList(offsets));
  Expected<Array> array =
      Array::fromBytes(*type, shape, data.slice(offsets[0], offsets[1]));
  if (!array)
    return at(place, array.takeError());
  return array;
}

Expected<std::string>
writeSafetensors(const std::map<std::string, Array> &arrays) {
  // With the widest elements first, every tensor is aligned with no gaps.
  auto sorted = to_vector(make_pointer_range(arrays));
  sort(sorted, [](auto *a, auto *b) {
    return std::tie(b->second.type.width, a->first) <
           std::tie(a->second.type.width, b->first);
  });

  json::Object entries;
  size_t offset = 0;
  for (const auto &[name, array] : make_pointee_range(sorted)) {
    if (name == kMetadata || !json::isUTF8(name))
      return makeError("a .safetensors file cannot hold the name '{0}'", name);
    entries[name] =
        json::Object{{"dtype", getTypeName(array.type)},
                     {"shape", json::Array(array.shape)},
                     {"data_offsets", {offset, offset + array.bytes.size()}}};
    offset += array.bytes.size();
  }

  std::string contents(kLengthBytes, '\0');
  raw_string_ostream(contents) << json::Value(std::move(entries));
  contents.resize(alignTo(contents.size(), 8), ' ');
  support::endian::write64le(contents.data(), contents.size() - kLengthBytes);
  for (const auto *entry : sorted)
    contents += entry->second.bytes;
  return contents;
}

} // namespace frit::tools
