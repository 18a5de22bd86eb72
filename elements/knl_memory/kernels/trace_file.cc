// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/kernels/trace_file.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <map>
#include <optional>

namespace orrery::knl_memory {
namespace {

constexpr std::string_view kSeparators = " \t,;\"";
constexpr uint32_t kMostBytes = 4096;
constexpr uint32_t kLastThread = 8191;
using Fields = std::vector<std::string_view>;

bool startsWith(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

/// A piece of the file that is fit to stand in a message.
std::string shown(std::string_view text) {
  std::string start(text.substr(0, 40));
  std::replace_if(start.begin(), start.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return "'" + start + "'";
}

uint32_t wholeNumber(std::string_view text, const char* what, uint32_t least, uint32_t most) {
  const auto value = parseNumber(text);
  if (!value || *value != std::floor(*value) || *value < least || *value > most) {
    throw InputError("the ", what, " is ", shown(text), ", but must be a whole number from ", least,
                     " to ", most);
  }
  return static_cast<uint32_t>(*value);
}

uint64_t address(std::string_view text) {
  const std::string_view digits =
      startsWith(text, "0x") || startsWith(text, "0X") ? text.substr(2) : text;
  uint64_t value = 0;
  const char* const first = digits.data();
  const auto [end, error] = std::from_chars(first, first + digits.size(), value, 16);
  if (error != std::errc() || end != first + digits.size() || value > UINT64_MAX - kMostBytes) {
    throw InputError("the address is ", shown(text), ", but must be hexadecimal, within 64 bits");
  }
  return value;
}

const std::map<std::string, Access::Kind>& kinds() {
  using Kind = Access::Kind;
  static const std::map<std::string, Kind> known{
      {"r", Kind::Load},  {"read", Kind::Load},        {"l", Kind::Load},  {"load", Kind::Load},
      {"w", Kind::Store}, {"write", Kind::Store},      {"s", Kind::Store}, {"store", Kind::Store},
      {"m", Kind::Store}, {"n", Kind::StreamingStore},
  };
  return known;
}

bool isFetch(std::string_view field) { return field == "I" || field == "i"; }

bool isOperation(std::string_view field) {
  return isFetch(field) || kinds().count(lowercase(field)) != 0;
}

bool isNumber(std::string_view field) {
  return field.find_first_not_of("0123456789abcdefABCDEFxX") == std::string_view::npos;
}

enum class Column : uint8_t { Operation, Address, Size, Thread };
using Columns = std::vector<Column>;

std::optional<Column> columnNamed(std::string_view heading) {
  static const std::map<std::string, Column> known{
      {"op", Column::Operation}, {"operation", Column::Operation}, {"type", Column::Operation},
      {"addr", Column::Address}, {"address", Column::Address},     {"size", Column::Size},
      {"bytes", Column::Size},   {"size_bytes", Column::Size},     {"thread", Column::Thread},
      {"tid", Column::Thread},   {"thread_id", Column::Thread},
  };
  const auto found = known.find(lowercase(heading));
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

/// A line with one known column and some address, or with two and no number, is a header too. Its
/// unknown headings are then refused and not dropped.
bool isHeader(const Fields& fields) {
  if (isOperation(fields[0]) || isNumber(fields[0])) return false;
  size_t known = 0;
  bool has_address = false;
  bool has_number = false;
  for (const std::string_view field : fields) {
    known += columnNamed(field) ? 1 : 0;
    has_address = has_address || lowercase(field).find("addr") != std::string::npos;
    has_number = has_number || parseNumber(field).has_value();
  }
  return (known >= 1 && has_address) || (known >= 2 && !has_number);
}

Columns parseHeader(const Fields& fields) {
  Columns columns;
  for (const std::string_view heading : fields) {
    const std::optional<Column> column = columnNamed(heading);
    if (!column || std::count(columns.begin(), columns.end(), *column) > 0) {
      throw InputError("the header has ", shown(heading),
                       ", but can name only op, address, size and thread, each once");
    }
    columns.push_back(*column);
  }
  if (std::count(columns.begin(), columns.end(), Column::Address) == 0)
    throw InputError("the header names no address");
  if (std::count(columns.begin(), columns.end(), Column::Operation) == 0) {
    throw InputError("the header names no op, which says whether an access reads or writes");
  }
  return columns;
}

/// An empty cell would let its neighbour be taken for it.
void checkCells(const Fields& fields) {
  for (size_t index = 1; index < fields.size(); ++index) {
    const auto* const gap = fields[index - 1].end();
    if (std::count_if(gap, fields[index].begin(), [](char c) { return c == ',' || c == ';'; }) >
        1) {
      throw InputError("the cell before ", shown(fields[index]), " is empty; fill it in");
    }
  }
}

/// The columns of a line in a file without a header.
const Columns& usualColumns(const Fields& fields) {
  static const Columns kOperationFirst{Column::Operation, Column::Address, Column::Size,
                                       Column::Thread};
  static const Columns kAddressFirst{Column::Address, Column::Operation};
  if (fields.size() < 2 || !isNumber(fields[0]) || !isOperation(fields[1])) return kOperationFirst;
  if (fields.size() > 2) {
    throw InputError(shown(fields[2]), " follows ADDRESS OP, and could be a size or a time; name ",
                     "the columns in a header, from op, address, size and thread");
  }
  return kAddressFirst;
}

/// Returns nothing for an instruction fetch, which goes to any `visit_fetch`.
std::optional<TraceRecord> parse(const Fields& fields, const Columns& header,
                                 const FetchVisitor& visit_fetch) {
  checkCells(fields);
  const Columns& columns = header.empty() ? usualColumns(fields) : header;
  const auto field = [&](Column column) {
    const auto index =
        static_cast<size_t>(std::find(columns.begin(), columns.end(), column) - columns.begin());
    return index < std::min(fields.size(), columns.size()) ? fields[index] : std::string_view();
  };
  const std::string_view operation = field(Column::Operation);
  if (isFetch(operation)) {
    if (visit_fetch) {
      visit_fetch(address(field(Column::Address)),
                  wholeNumber(field(Column::Size), "instruction's size", 1, kMostBytes));
    }
    return std::nullopt;
  }
  const auto kind = kinds().find(lowercase(operation));
  if (kind == kinds().end()) {
    throw InputError("the operation is ", shown(operation), ", but must be R, W, N, L, S, M or I");
  }
  if (field(Column::Address).empty() || fields.size() > columns.size()) {
    throw InputError("it has ", fields.size(), fields.size() == 1 ? " field" : " fields",
                     ", but must ",
                     header.empty() ? "be OP ADDRESS [SIZE [THREAD]]" : "follow the header");
  }
  const std::string_view size = field(Column::Size);
  const std::string_view thread = field(Column::Thread);
  return TraceRecord{kind->second, address(field(Column::Address)),
                     size.empty() ? 8 : wholeNumber(size, "size", 1, kMostBytes),
                     thread.empty() ? 0 : wholeNumber(thread, "thread", 0, kLastThread)};
}

/// Valgrind's own messages, a spreadsheet's hint and Markdown's fences are skipped.
bool isSkipped(const Fields& fields) {
  return fields.empty() || startsWith(fields[0], "==") || startsWith(fields[0], "--") ||
         startsWith(fields[0], "sep=") || startsWith(fields[0], "```");
}

/// Whether a line is an access, if perhaps one with a mistake or in another format, and no title.
bool resemblesAccess(const Fields& fields) {
  const auto is_address = [](std::string_view field) {
    return startsWith(field, "0x") || startsWith(field, "0X");
  };
  if (std::any_of(fields.begin(), fields.end(), is_address)) return true;
  if (isHeader(fields)) return false;
  if (fields[0].size() == 1 || isOperation(fields[0])) return true;
  return fields.size() > 1 && (std::all_of(fields.begin() + 1, fields.end(), isNumber) ||
                               (isNumber(fields[0]) && isOperation(fields[1])));
}

/// Reads a line that ends in LF, CRLF or CR, without its comment.
bool readLine(std::streambuf& file, std::string& line) {
  constexpr size_t kLongest = 4096;
  line.clear();
  int next = file.sbumpc();
  if (next == EOF) return false;
  // The rest of a longer line is a comment's, or the line is refused anyway.
  for (; next != EOF && next != '\n' && next != '\r'; next = file.sbumpc()) {
    if (line.size() < kLongest || next == 0) line.push_back(static_cast<char>(next));
    if (next == 0) return true;
  }
  if (next == '\r' && file.sgetc() == '\n') file.sbumpc();
  for (const std::string_view blank : {"\xef\xbb\xbf", "\xc2\xa0"}) {  // BOM, no-break space.
    for (size_t at = line.find(blank); at != std::string::npos; at = line.find(blank)) {
      line.replace(at, blank.size(), " ");
    }
  }
  line.erase(std::min(line.find('#'), line.size()));
  return true;
}

void requireText(const std::string& line, const std::string& path, uint64_t number) {
  if (line.find('\0') != std::string::npos || startsWith(line, "\x1f\x8b"))
    throw InputError(path, ", line ", number, ": this is not text; unpack it or save it as UTF-8");
}

void readLines(std::streambuf& file, const std::string& path,
               const std::function<void(const TraceRecord&)>& visit,
               const FetchVisitor& visit_fetch) {
  Columns header;
  // A title may look like an access or a header, so its mistake counts only if no header follows.
  std::string complaint;
  std::string first_title;
  bool began = false;
  std::string line;
  for (uint64_t number = 1; readLine(file, line); ++number) {
    const auto here = [&] { return concat(path, ", line ", number, ": "); };
    requireText(line, path, number);
    const Fields fields = split(line, kSeparators);
    if (isSkipped(fields)) continue;
    try {
      if (isHeader(fields)) {
        header = parseHeader(fields);
        complaint.clear();
      } else if (!began && header.empty() && !resemblesAccess(fields)) {
        if (first_title.empty()) first_title = here() + shown(trimmed(line));
      } else if (const auto record = parse(fields, header, visit_fetch)) {
        visit(*record);
        began = true;
      }
    } catch (const InputError& error) {
      if (complaint.empty()) complaint = here() + error.what();
    }
    if ((began || !header.empty()) && !complaint.empty()) break;
  }
  if (!complaint.empty()) throw InputError(complaint);
  if (began) return;
  if (first_title.empty() || !header.empty()) {
    throw InputError(path, " holds no loads or stores; lackey needs --trace-mem=yes");
  }
  throw InputError(first_title, " is not OP ADDRESS [SIZE [THREAD]], and no later line is");
}

}  // namespace

void readTrace(const std::string& path, const std::function<void(const TraceRecord&)>& visit,
               const FetchVisitor& visit_fetch) {
  std::ifstream file(path, std::ios::binary);
  file.peek();
  if (file.fail()) throw InputError("cannot read the trace ", path, ": ", std::strerror(errno));
  readLines(*file.rdbuf(), path, visit, visit_fetch);
}

}  // namespace orrery::knl_memory
