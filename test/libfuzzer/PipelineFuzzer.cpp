// Any IR that the verifier accepts is compiled or refused. An input is MLIR
// text whose first line says how: `// <emit> <target> <pipeline options>`.
//
// Random bytes rarely verify, so mutation goes by words and lines, and tries
// again until the verifier accepts the outcome.

#include "api/compiler/Compiler.h"

#include "llvm/ADT/StringExtras.h"

#include <random>

using namespace llvm;

extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);

/// LLVM takes most of a compile's time, and gives no coverage.
constexpr StringRef kEmits[] = {"mlir", "mlir", "mlir", "module"};
constexpr StringRef kTargets[] = {
    "cpu:x86-64-v4", "cpu:x86-64",     "cuda:sm_80",
    "cuda:sm_90a",   "vulkan:minimal", "vulkan:minimal,max_buffers=4"};
constexpr StringRef kOptions[] = {"",
                                  "",
                                  "",
                                  "fuse=false",
                                  "split-threshold=4",
                                  "schedule=transpose",
                                  "schedule=rows",
                                  "schedule=columns"};
constexpr StringRef kNumbers[] = {"0",
                                  "1",
                                  "2",
                                  "3",
                                  "7",
                                  "8",
                                  "16",
                                  "64",
                                  "65",
                                  "256",
                                  "4096",
                                  "65537",
                                  "2147483647",
                                  "2147483648",
                                  "68719476736",
                                  "281474976710656",
                                  "?",
                                  "-1",
                                  "9223372036854775807"};
constexpr StringRef kTypes[] = {"f16", "bf16", "f32", "f64", "i1",
                                "i8",  "i16",  "i32", "i64", "index"};

static std::minstd_rand generator;

static size_t draw(size_t count) { return generator() % count; }

static StringRef pick(ArrayRef<StringRef> choices) {
  return choices[draw(choices.size())];
}

static bool isName(StringRef word) {
  return isAlpha(word[0]) || word[0] == '%';
}

static bool isNumber(StringRef word) {
  return isDigit(word[0]) || word[0] == '?';
}

/// Names, numbers and single other characters.
static std::vector<StringRef> splitWords(StringRef text) {
  auto isInName = [](char c) { return isAlnum(c) || c == '_' || c == '.'; };
  std::vector<StringRef> words;
  for (; !text.empty(); text = text.drop_front(words.back().size())) {
    bool partsExtents =
        text.front() == 'x' && !words.empty() && isNumber(words.back());
    size_t length = 1;
    if (isDigit(text.front()))
      length = text.find_if_not(isDigit);
    else if (isName(text) && !partsExtents)
      length = text.find_if_not(isInName, 1);
    words.push_back(text.take_front(length));
  }
  return words;
}

/// Another word of the same kind.
static StringRef pickReplacement(StringRef word, ArrayRef<StringRef> words) {
  if (isNumber(word))
    return pick(kNumbers);
  if (is_contained(kTypes, word))
    return pick(kTypes);
  return pick(filter_to_vector(words, [&](StringRef other) {
    return isName(other) && (other[0] == '%') == (word[0] == '%') &&
           other.contains('.') == word.contains('.');
  }));
}

/// Drops a line, or replaces a word: in one place, or wherever it stands.
static std::string mutate(std::vector<StringRef> words) {
  auto at = words.begin() + draw(words.size());
  StringRef word = *at;
  if (word == "\n") {
    words.erase(at, std::find(std::next(at), words.end(), "\n"));
  } else if (isNumber(word) || (isName(word) && word != "x")) {
    StringRef other = pickReplacement(word, words);
    if (word[0] == '%' || draw(3) == 0)
      *at = other;
    else
      replace(words, word, other);
  }
  return join(words, "");
}

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  constexpr int kTries = 200;
  generator.seed(seed);
  auto [setting, program] = StringRef(data, size).split('\n');
  if (program.empty() || draw(16) == 0)
    return LLVMFuzzerMutate(data, size, maxSize);

  std::string head = setting.str();
  if (draw(3) == 0)
    head =
        formatv("// {0} {1} {2}", pick(kEmits), pick(kTargets), pick(kOptions));
  std::vector<StringRef> words = splitWords(program);
  static frit::Compiler compiler;
  for (int i = 0; i < kTries; ++i) {
    std::string changed = mutate(words), text = head + "\n" + changed;
    bool isValid = changed != program && compiler.parse(text, "mutant");
    compiler.takeDiagnostics();
    if (isValid && text.size() <= maxSize)
      return text.copy(data, maxSize);
  }
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  StringRef text(data, size), setting = text.split('\n').first;
  if (!setting.consume_front("// "))
    return -1;
  auto [form, rest] = setting.split(' ');
  auto [target, options] = rest.split(' ');
  std::optional<frit::Emit> emit = frit::parseEmit(form);
  frit::Compiler compiler;
  mlir::OwningOpRef<mlir::ModuleOp> module = compiler.parse(text, "input");
  if (!emit || !module)
    return -1;
  std::ignore = compiler.compile(*module, {target.str(), *emit, options.str()});
  return 0;
}
