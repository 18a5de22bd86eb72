// SPDX-License-Identifier: BSD-3-Clause
#include "engines/run_directory.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/error.h"
#include "core/text.h"
#include "engines/headline.h"

namespace orrery {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
using Metrics = std::map<std::string, double>;

constexpr int kFormat = 1;
constexpr const char* kResultsFile = "results.json";

bool isWhole(double value) { return value == std::floor(value) && std::abs(value) < 0x1p53; }

Json toJson(double value) {
  return isWhole(value) ? Json(static_cast<int64_t>(value)) : Json(value);
}

Json toJson(const Results::Finding& finding) {
  Json json{{"kind", finding.kind},
            {"gain_s", finding.gain_s},
            {"job", finding.job},
            {"text", finding.text}};
  if (finding.rank) json["rank"] = *finding.rank;
  if (!finding.link.empty()) json["link"] = finding.link;
  if (!finding.context.empty()) json["context"] = finding.context;
  return json;
}

std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// An ordered object searches its keys one by one, so the many components are read as a plain one.
Json parseDescription(const std::string& text) {
  Json description = Json::parse(text, [](int depth, Json::parse_event_t event, const Json& read) {
    return depth != 1 || event != Json::parse_event_t::key || read != "elements";
  });
  if (const auto plain = nlohmann::json::parse(text); plain.contains("elements"))
    description["elements"] = plain["elements"];
  return description;
}

/// Returns the member "tables", with the columns of `added` too. It is written a column at a time,
/// since a tree of all the cells would take several times the memory.
std::string tablesText(const Results& results, const Json& added) {
  std::map<std::string, std::vector<std::string>> columns;
  const auto add = [&](const std::string& name, const Results::Table& table) {
    for (const Results::Column& column : table) {
      Json cells = column.texts;
      for (const double number : column.numbers) cells.push_back(toJson(number));
      columns[name].push_back(dump(column.name) + ":" + dump(cells));
    }
  };
  for (const auto& [name, table] : results.sharedTables()) add(name, table);
  for (const auto& [name, table] : results.tables()) {
    if (columns.count(name) != 0) continue;
    const std::optional<Results::Table> sorted = results.sortedTable(name);
    add(name, sorted ? *sorted : table);
  }
  for (const auto& [name, table] : added.items()) {
    for (const auto& [column, cells] : table.items())
      columns[name].push_back(dump(column) + ":" + dump(cells));
  }
  std::vector<std::string> tables;
  tables.reserve(columns.size());
  for (const auto& [name, texts] : columns)
    tables.push_back(dump(name) + ":{\n" + join(texts, ",\n") + "}");
  return R"("tables":{)" + join(tables, ",\n") + "}";
}

/// Gives `path` all of `text` or leaves it alone.
void writeWhole(const fs::path& path, const std::string& text) {
  const fs::path partial =
      path.parent_path() / concat(".partial-", getpid(), "-", path.filename().string());
  std::FILE* const file = std::fopen(partial.c_str(), "wb");
  bool written = file && std::fwrite(text.data(), 1, text.size(), file) == text.size() &&
                 std::fflush(file) == 0 && fsync(fileno(file)) == 0;
  if (file) written = std::fclose(file) == 0 && written;
  if (written && std::rename(partial.c_str(), path.c_str()) == 0) return;
  const std::string cause = std::generic_category().message(errno);
  std::error_code ignored;
  fs::remove(partial, ignored);
  throw RunError("cannot write ", path.string(), ": ", cause);
}

/// Runs `command` with the path of a file that holds `request`, and returns the JSON that it left
/// in that file.
Json askProgram(std::vector<std::string> command, const fs::path& file,
                const std::string& request) {
  writeWhole(file, request);
  command.push_back(file);
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  pid_t child = 0;
  int status = posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ);
  while (status == 0 && waitpid(child, &status, 0) < 0) status = errno == EINTR ? 0 : errno;
  Json answer = Json::parse(std::ifstream(file), nullptr, false);
  if (status != 0 || !answer.is_object()) {
    throw RunError(command[0], " failed to derive the run's rates and tables; the models' own ",
                   "results are in ", file.string());
  }
  fs::remove(file);
  return answer;
}

/// Keeps other runs from finishing in a folder at the same time, where its file system has locks.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) : file_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(file_, LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { close(file_); }

  /// After this, a power cut cannot leave a later file on the disk without the earlier ones.
  void syncNames() const { fsync(file_); }

 private:
  int file_;
};

}  // namespace

std::vector<Param> RunDirectory::params() {
  return {
      Param::text("out", Param::kRequired,
                  "The results are written to this folder, which must not hold a finished run."),
      Param::text("description", "{}",
                  "The members of this JSON object are copied into results.json."),
      Param::text(
          "headline", "",
          "This text is printed as the run ends, with {metric} and {metric:%} filled in. "
          "'{metric} s' and '{metric} GB' get the unit that suits them, and '{metric} job(s)' gets "
          "its plural. A line with {if metric} is printed only if that metric is not 0, and one "
          "with {unless metric} only if it is. By default every metric is printed."),
      Param::texts("summary_command", "",
                   "This program and its arguments derive further results at the end. The Python "
                   "builders set it."),
      Param::text("summary_input", "null", "This JSON is handed to the summary_command."),
      Param::text(
          "graph", "",
          "This text is stored as graph.json, from which `orrery explain` runs the system again."),
  };
}

RunDirectory::RunDirectory(const Params& params)
    : folder_(params.text("out")),
      description_(params.text("description")),
      headline_(params.text("headline")),
      summary_command_(params.texts("summary_command")),
      summary_input_(params.text("summary_input")),
      graph_(params.text("graph")) {
  const auto description = nlohmann::json::parse(description_, nullptr, false);
  if (!description.is_object()) {
    throw InputError("description is '", description_, "', but must be a JSON object");
  }
  const auto warnings = description.value("warnings", nlohmann::json::array());
  if (!warnings.is_array() ||
      !std::all_of(warnings.begin(), warnings.end(), std::mem_fn(&nlohmann::json::is_string))) {
    throw InputError("the warnings of description are ", warnings, ", but must be a list of texts");
  }
  std::error_code error;
  if (fs::exists(folder_ / kResultsFile, error)) {
    throw InputError(folder_.string(),
                     " already holds a finished run; remove it, or choose another --out");
  }
  if (fs::exists(folder_ / "runs", error) && fs::exists(folder_ / "report.html", error)) {
    throw InputError(folder_.string(), " holds a sweep; choose another --out");
  }
  made_folder_ = fs::create_directories(folder_, error);
  if (!error && access(folder_.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) {
    throw InputError("cannot write to ", folder_.string(), ": ", error.message(),
                     "; choose another --out");
  }
}

void RunDirectory::write(const std::string& engine, const TimeBase& time_base,
                         const Outcome& outcome) const {
  outcome.requireFinished();
  outcome.requireInvariants();
  Metrics metrics = outcome.results.metrics();
  Json added = Json::object();
  if (!summary_command_.empty()) {
    added = askProgram(summary_command_, folder_ / concat("unsummarized-", getpid(), ".json"),
                       concat(R"({"input":)", summary_input_, R"(,"metrics":)", dump(metrics), ",",
                              tablesText(outcome.results, added), "}"));
  }
  for (const auto& [name, value] : added["metrics"].items()) metrics[name] = value;
  Json results{{"format", kFormat}, {"engine", engine}, {"version", PACKAGE_VERSION}};
  results["simulated_time_s"] = time_base.seconds(outcome.last_event);
  results["events"] = outcome.handled_events;
  results["metrics"] = Json::object();
  for (const auto& [name, value] : metrics) {
    if (!std::isfinite(value)) throw RunError("metric ", name, " came out as ", value);
    results["metrics"][name] = toJson(value);
  }
  results["findings"] = Json::array();
  for (const Results::Finding& finding : outcome.results.findings())
    results["findings"].push_back(toJson(finding));
  results["notes"] = added.value("notes", Json::array());
  for (const std::string& note : outcome.results.notes()) results["notes"].push_back(note);
  results["warnings"] = Json::array();
  results.update(parseDescription(description_));
  for (const Json& warning : added["warnings"]) results["warnings"].push_back(warning);
  for (const std::string& warning : outcome.results.warnings()) {
    results["warnings"].push_back(warning);
  }

  const FolderLock lock(folder_);
  if (std::error_code ignored; fs::exists(folder_ / kResultsFile, ignored)) {
    throw RunError("another run finished in ", folder_.string(),
                   " meanwhile; its results are kept");
  }
  for (const auto& [name, bytes] : outcome.results.files()) writeWhole(folder_ / name, bytes);
  if (!graph_.empty()) writeWhole(folder_ / "graph.json", graph_);
  writeWhole(folder_ / "tables.json", concat(R"({"format":)", kFormat, ",",
                                             tablesText(outcome.results, added["tables"]), "}\n"));
  lock.syncNames();
  writeWhole(folder_ / kResultsFile, dump(results, 1) + "\n");

  std::cout << headlineText(headline_, metrics) << "\n";
  for (const std::string note : results["notes"]) std::cout << note << "\n";
  for (const std::string warning : results["warnings"]) std::cout << "Warning: " << warning << "\n";
  if (const Json line = results.value("validation", Json()); line.is_string())
    std::cout << "Validation: " << line.get<std::string>() << "\n";
  std::cout << "Engine: " << engine << "\nRun directory: " << folder_.string() << "\n"
            << std::flush;
}

void RunDirectory::abandon() const {
  if (made_folder_) rmdir(folder_.c_str());
}

}  // namespace orrery
