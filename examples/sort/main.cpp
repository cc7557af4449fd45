// Sorts a file's lines by their bytes, as `LC_ALL=C sort` does, with a sample sort:
//
//   troupe run -n 4 -- troupe-sort INPUT [OUTPUT]
//
// Each rank reads and sorts a slice of the file. The ranks agree on splitter lines, and each collects the
// lines between two splitters into a sorted run. Rank 0 then writes the runs out in rank order.
#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>
#include <string>
#include <system_error>
#include <troupe/troupe.hpp>
#include <vector>

namespace {

using Lines = std::vector<std::string_view>;
using Counts = std::vector<std::size_t>;

void check(const std::ios& stream, const std::string& doing) {
  if (stream.fail()) throw std::system_error(errno, std::generic_category(), "cannot " + doing);
}

std::size_t total(const Counts& counts) { return std::reduce(counts.begin(), counts.end()); }

// Returns the lines that start in this rank's share of the file's bytes, each ending in a newline.
std::string read_slice(troupe::Communicator& world, const std::string& path) {
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {
    throw std::runtime_error(path + " is not a regular file, and every rank must read a part of it");
  }
  std::ifstream file(path, std::ios::binary);
  check(file, "read " + path);
  const Counts size{std::filesystem::file_size(path)};
  Counts sizes(world.size());
  world.all_gather(size, sizes).get();
  if (sizes != Counts(world.size(), size[0]))
    throw std::runtime_error(path + " differs in size between ranks");

  std::size_t at = size[0] * world.rank() / world.size();
  const std::size_t end = size[0] * (world.rank() + 1) / world.size();
  const bool last = world.rank() == world.size() - 1;
  std::string line;
  // Skip the rest of a line that starts before this share, because that line belongs to another rank.
  if (at > 0 && std::getline(file.seekg(static_cast<std::streamoff>(at - 1)), line)) at += line.size();

  std::string text;
  for (; (at < end || last) && std::getline(file, line); at += line.size() + 1) text.append(line) += '\n';
  if (!file.eof()) check(file, "read " + path);
  return text;
}

// The lines exclude their newlines. Otherwise "a" would sort after "a<TAB>b", since a newline is greater than
// a tab.
Lines sorted_lines(std::string_view text) {
  Lines lines;
  for (std::size_t at = 0; at < text.size(); at += lines.back().size() + 1) {
    lines.push_back(text.substr(at, text.find('\n', at) - at));
  }
  std::ranges::sort(lines);
  return lines;
}

std::string joined(const Lines& lines) {
  std::string text;
  for (const std::string_view line : lines) text.append(line) += '\n';
  return text;
}

// Returns evenly spaced sample lines from every rank. Long lines are truncated, since any string can serve as
// a splitter.
std::string gather_samples(troupe::Communicator& world, const Lines& lines) {
  constexpr std::size_t longest_sample = 1024;
  Lines samples(std::min<std::size_t>(lines.size(), 16 * world.size()));
  for (std::size_t i = 0; i < samples.size(); ++i) {
    samples[i] = lines[i * lines.size() / samples.size()].substr(0, longest_sample);
  }
  const std::string mine = joined(samples);
  const Counts size{mine.size()};
  Counts sizes(world.size());
  world.all_gather(size, sizes).get();
  std::string all(total(sizes), '\0');
  world.all_gatherv(mine, all, sizes).get();
  return all;
}

// Sends each line to the rank whose range holds it, and returns the lines that this rank receives.
std::string redistribute(troupe::Communicator& world, const Lines& lines) {
  const std::string sample_text = gather_samples(world, lines);
  const Lines samples = sorted_lines(sample_text);
  Counts outgoing(world.size());
  std::size_t owner = 0;
  for (const std::string_view line : lines) {
    while (owner + 1 < outgoing.size() && line >= samples[(owner + 1) * samples.size() / outgoing.size()])
      ++owner;
    outgoing[owner] += line.size() + 1;
  }

  Counts incoming(world.size());
  troupe::Future<void> counted = world.all_to_all(outgoing, incoming);
  const std::string sent = joined(lines);  // overlaps the exchange of the counts
  counted.get();
  std::string received(total(incoming), '\0');
  world.all_to_allv(sent, outgoing, received, incoming).get();
  return received;
}

// Rank 0 receives and writes one rank's run at a time, so the whole file need not fit in its memory.
void write_runs(troupe::Communicator& world, std::string run, const char* path) {
  const Counts size{run.size()};
  Counts sizes(world.size());
  world.gather(size, sizes, 0).get();
  if (world.rank() != 0) return world.send(run, 0, 0, {.timeout = troupe::never}).get();

  std::ofstream file;
  if (path != nullptr) file.open(path, std::ios::binary);
  std::ostream& out = path != nullptr ? file : std::cout;
  for (int source = 0; source < world.size(); ++source) {
    run.resize(sizes[source]);
    if (source != 0) world.recv(run, source).get();
    check(out << run << std::flush, "write " + std::string(path != nullptr ? path : "the output"));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3 || argv[1][0] == '-') {
    std::cerr << "usage: troupe run -n N -- troupe-sort INPUT [OUTPUT]\n";
    return 2;
  }
  try {
    auto world = troupe::Communicator::from_env();
    std::string text = read_slice(world, argv[1]);
    text = redistribute(world, sorted_lines(text));
    text = joined(sorted_lines(text));
    write_runs(world, std::move(text), argc == 3 ? argv[2] : nullptr);
    world.close();
  } catch (const std::exception& error) {
    std::cerr << "troupe-sort: " + std::string(error.what()) + "\n";
    return 1;
  }
}
