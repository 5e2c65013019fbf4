// Any IR that the verifier accepts is compiled or refused. An input is MLIR
// text whose first line says how to compile it: `// <target> <pipeline
// options>`.
//
// Random bytes rarely verify, so mutation goes by words and lines, and tries
// again until the verifier accepts the outcome.

#include "api/compiler/Compiler.h"

#include "llvm/ADT/StringExtras.h"

#include <random>

using namespace llvm;

extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);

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

namespace {
class Mutator {
public:
  Mutator(StringRef text, std::minstd_rand &random);

  void mutate();
  std::string getText() const { return join(words, ""); }

private:
  size_t draw(size_t count) { return random() % count; }
  StringRef pick(ArrayRef<StringRef> choices) {
    return choices[draw(choices.size())];
  }
  StringRef pickReplacement(StringRef word);

  std::minstd_rand &random;
  /// Names, numbers, types and single other characters.
  std::vector<StringRef> words;
};
} // namespace

Mutator::Mutator(StringRef text, std::minstd_rand &random) : random(random) {
  auto isInName = [](char c) { return isAlnum(c) || c == '_' || c == '.'; };
  for (; !text.empty(); text = text.drop_front(words.back().size())) {
    bool partsExtents = text.front() == 'x' && !words.empty() &&
                        (isDigit(words.back()[0]) || words.back() == "?");
    size_t length = 1;
    if (isDigit(text.front()))
      length = text.find_if_not(isDigit);
    else if (!partsExtents && (isAlpha(text.front()) || text.front() == '%'))
      length = text.find_if_not(isInName, 1);
    words.push_back(text.take_front(length));
  }
}

/// Another word of the same kind.
StringRef Mutator::pickReplacement(StringRef word) {
  if (isDigit(word[0]) || word == "?")
    return pick(kNumbers);
  if (is_contained(kTypes, word))
    return pick(kTypes);
  return pick(filter_to_vector(words, [&](StringRef other) {
    return (other[0] == '%') == (word[0] == '%') &&
           isAlpha(other[0]) == isAlpha(word[0]) &&
           other.contains('.') == word.contains('.');
  }));
}

void Mutator::mutate() {
  if (words.empty())
    return;
  auto at = words.begin() + draw(words.size());
  StringRef word = *at;
  if (word == "\n")
    words.erase(at, std::find(std::next(at), words.end(), "\n"));
  else if (word[0] == '%' || draw(3) == 0)
    *at = pickReplacement(word);
  else
    replace(words, word, pickReplacement(word));
}

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  constexpr int kTries = 100;
  std::minstd_rand random(seed);
  if (random() % 16 == 0)
    return LLVMFuzzerMutate(data, size, maxSize);

  auto [setting, program] = StringRef(data, size).split('\n');
  std::string head =
      random() % 4 != 0
          ? setting.str()
          : formatv("// {0} {1}", kTargets[random() % std::size(kTargets)],
                    kOptions[random() % std::size(kOptions)]);
  static frit::Compiler compiler;
  for (int i = 0; i < kTries; ++i) {
    Mutator mutator(program, random);
    mutator.mutate();
    std::string changed = mutator.getText(), text = head + "\n" + changed;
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
  auto [target, options] = setting.split(' ');
  frit::Compiler compiler;
  mlir::OwningOpRef<mlir::ModuleOp> module = compiler.parse(text, "input");
  if (!module)
    return -1;
  std::ignore = compiler.compile(
      *module, {.target = target.str(), .pipelineOptions = options.str()});
  return 0;
}
