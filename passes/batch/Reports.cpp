// The report of a kernel that does the work of several calls.

#include "passes/batch/Reports.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace frit {

/// The words of the line on a kernel's work, without its count of calls.
static SmallVector<StringRef> splitWork(StringRef bytes, std::string &storage) {
  StringRef work = bytes.split('\n').second;
  storage = work.str();
  if (size_t start = work.find(" in "), end = work.find(" calls");
      start < end && end != StringRef::npos)
    storage.erase(start, end + strlen(" calls") - start);
  return llvm::to_vector(llvm::split(storage, ' '));
}

/// The first line on work, with each number replaced by its sum over all.
static std::string addUpWork(ArrayRef<kernel::ReportAttr> reports) {
  std::string first, other;
  SmallVector<StringRef> words = splitWork(reports.front().getBytes(), first);
  SmallVector<uint64_t> sums(words.size());
  for (kernel::ReportAttr report : reports)
    for (auto [sum, word] :
         llvm::zip(sums, splitWork(report.getBytes(), other)))
      if (uint64_t number = 0; llvm::to_integer(word, number, 10))
        sum = llvm::SaturatingAdd(sum, number);
  SmallVector<std::string> joined;
  for (auto [sum, word] : llvm::zip_equal(sums, words))
    joined.push_back(sum > 0 ? std::to_string(sum) : word.str());
  return llvm::join(joined, " ");
}

/// The bytes of all `reports`, or those of the first where sizes decide them.
static std::string addUpBytes(ArrayRef<kernel::ReportAttr> reports) {
  auto getBytes = [](kernel::ReportAttr report) {
    return report.getBytes().getValue().split('\n').first;
  };
  uint64_t sum = 0;
  for (kernel::ReportAttr report : reports) {
    uint64_t bytes = 0;
    if (!llvm::to_integer(getBytes(report), bytes, 10))
      return (getBytes(reports.front()) + ", and so on for each call").str();
    sum = llvm::SaturatingAdd(sum, bytes);
  }
  return std::to_string(sum);
}

kernel::ReportAttr joinReports(ArrayRef<kernel::ReportAttr> reports,
                               size_t rows) {
  if (llvm::is_contained(reports, kernel::ReportAttr()))
    return {};
  SetVector<kernel::ReportAttr> distinct(reports.begin(), reports.end());
  SetVector<Attribute> sources;
  for (kernel::ReportAttr report : distinct)
    sources.insert_range(report.getSources());
  kernel::ReportAttr first = reports.front();
  Builder builder(first.getContext());
  std::string bytes = addUpBytes(reports.take_front(rows));
  if (first.getBytes().getValue().contains('\n'))
    bytes += "\n" + addUpWork(distinct.getArrayRef());
  return kernel::ReportAttr::get(
      first.getContext(), builder.getArrayAttr(sources.getArrayRef()),
      builder.getStringAttr(first.getFormula().getValue() + "; and " +
                            Twine(reports.size() - 1) + " more like it"),
      builder.getStringAttr(bytes), first.getBoundary(), {}, {});
}

} // namespace frit
