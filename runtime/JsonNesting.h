// Bounds the depth of JSON text before a library, which recurses, reads it.

#ifndef FRIT_RUNTIME_JSONNESTING_H
#define FRIT_RUNTIME_JSONNESTING_H

#include <string_view>

namespace frit::runtime {

constexpr int kMaxJsonNesting = 64;

inline bool nestsTooDeeply(std::string_view text) {
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxJsonNesting; ++i) {
    if (text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      inString = !inString;
    else if (!inString)
      depth += (text[i] == '[' || text[i] == '{') -
               (text[i] == ']' || text[i] == '}');
  }
  return depth > kMaxJsonNesting;
}

} // namespace frit::runtime

#endif // FRIT_RUNTIME_JSONNESTING_H
