#include "plot.hpp"

#include <cstring>
#include <fstream>

#include <sys/mman.h>
#include <unistd.h>

#include "ebb/io/child.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/units.hpp"

namespace ebb::cli {
namespace {

constexpr std::string_view common_style = R"(
set terminal svg size 820,460 font 'sans-serif,14' background 'white' noenhanced
set border 3 linecolor '#666666'
set tics nomirror
set grid linecolor '#dddddd' linetype 1
set yrange [0:*]
set linetype 1 linecolor '#0072b2' linewidth 2 pointtype 7 pointsize 0.6
set linetype 2 linecolor '#d55e00' linewidth 2 pointtype 5 pointsize 0.6
)";

io::Task<> run_gnuplot(io::Command command, std::string* picture) {
  io::Exit exit = co_await io::run_successfully(std::move(command));
  *picture = std::move(exit.output);
}

std::pair<int, std::string_view> unit_for(Duration span) {
  if (span > 72h) return {86400, "days"};
  if (span > 3h) return {3600, "hours"};
  return {60, "minutes"};
}

// The script holds only numbers and our own words.
void draw(const std::string& script, const std::filesystem::path& file) {
  const io::Descriptor memory(memfd_create("plot", MFD_CLOEXEC));
  const std::string path = fmt::format("/proc/{}/fd/{}", getpid(), memory.get());
  std::ofstream(path) << common_style << script;
  std::string picture;
  io::run_to_end(run_gnuplot({.arguments = {"gnuplot", "--default-settings", path}}, &picture));
  if (std::ofstream out(file); !(out << picture << std::flush))
    throw Failure("cannot write {}: {}", file.string(), std::strerror(errno));
}

}  // namespace

void check_plotter() {
  try {
    io::find_program("gnuplot", io::inherited_environment());
  } catch (const Failure&) {
    throw Failure("--plot needs the program gnuplot, which Debian has in gnuplot-nox");
  }
}

void plot(const sim::Timeline& timeline, const std::filesystem::path& file) {
  const Duration span = timeline.step * timeline.samples.size();
  const auto [unit, name] = unit_for(span);
  std::string script = "$levels << END\n";
  double time = 0;
  for (const auto& sample : timeline.samples) {
    script += fmt::format("{:.6g} {:.5g} {:.5g}\n", time, sample.workers, sample.demand);
    time += to_seconds(timeline.step) / unit;
  }
  draw(script + fmt::format(R"({2} 0 0
END
set xlabel '{0} since the first submit'
set ylabel 'workers, as means over {1}'
set key above
plot $levels using 1:2 with fillsteps fillstyle solid 0.3 noborder linetype 1 title 'workers paid for', \
     $levels using 1:3 with steps linetype 2 linewidth 1 title 'work running or waiting'
)",
                            name, format_duration(timeline.step), time),
       file);
}

void plot(const std::vector<Bill>& bills, const std::filesystem::path& file) {
  std::string script = "$bills << END\n";
  for (const auto& bill : bills) {
    const sim::Split& split = bill.outcome->split;
    const double wait = bill.outcome->mean_wait_seconds;
    script += fmt::format("\"{}\\n{}\" {} {} {} {}\n", bill.title,
                          wait < 0 ? "" : fmt::format("mean wait {:.0f} s", wait), split.work, split.unused,
                          split.idle, split.boot);
  }
  draw(script + R"(END
set style data histograms
set style histogram rowstacked
set style fill solid 0.8 noborder
set boxwidth 0.6
set key above
set xtics font ',12'
set bmargin 3
set ylabel 'bill'
plot $bills using 2:xtic(1) title 'work', '' using 3 title 'unused cores', '' using 4 linecolor '#e69f00' title 'idle nodes', \
     '' using 5 linecolor '#666666' title 'boots'
)",
       file);
}

void plot(const sim::Sweep& sweep, const std::filesystem::path& file) {
  std::string fixed;
  std::string learnt;
  std::string today;
  double highest = 1e-3;
  for (const auto& trial : sweep.trials) {
    const auto& rule = trial.rule;
    const std::string label = rule && !trial.learns() ? format_duration(rule->grace) : "";
    std::string& unlearnt = rule ? fixed : today;
    (trial.learns() ? learnt : unlearnt) +=
        fmt::format("{} {} \"{}\"\n", trial.outcome.mean_wait_seconds, trial.outcome.wasted_hours, label);
    if (!rule || rule->grace == 30min) highest = std::max(highest, 1.2 * trial.outcome.wasted_hours);
  }
  draw(fmt::format(R"($fixed << END
{}END
$learnt << END
{}END
$today << END
{}END
set xlabel 'mean wait, seconds'
set ylabel 'wasted worker-hours'
set yrange [0:{}]
plot $fixed with linespoints linetype 2 title 'fixed grace', \
     $fixed using 1:2:3 with labels left offset 0.8,0.4 font ',11' notitle, \
     $learnt with linespoints linetype 1 title 'grace: auto, by wait_weight', \
     $today with points pointtype 6 pointsize 2 linecolor 'black' title 'this policy'
)",
                   fixed, learnt, today, highest),
       file);
}

}  // namespace ebb::cli
