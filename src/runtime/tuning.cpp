#include "runtime/tuning.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <sstream>
#include <thread>

namespace tilec::runtime {

using namespace std::chrono_literals;

namespace {

size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/// Prepares and loads the executables on all cores, and gives the error of each, or null.
std::vector<std::exception_ptr> prepare_all(std::span<Executable* const> executables, TuningProgress& progress,
                                            const std::function<void()>& poll) {
  const size_t total = executables.size();
  const bool on_gpu = total > 0 && executables[0]->target().device == Device::Cuda;
  const cuda::ActiveContext gpu = on_gpu ? cuda::current_context() : cuda::ActiveContext{};
  const size_t thread_count = std::min(total, usable_cores());
  const cuda::Assembler assembler = thread_count > 1 ? cuda::Assembler::JitLink : cuda::Assembler::Driver;

  std::vector<std::exception_ptr> errors(total);
  std::mutex mutex;
  std::condition_variable finished_one;
  size_t next = 0;
  size_t done = 0;
  const auto work = [&](const std::stop_token& stop) {
    if (on_gpu) cuda::driver().cuCtxSetCurrent(gpu.context);
    std::unique_lock lock(mutex);
    while (next < total && !stop.stop_requested()) {
      const size_t index = next++;
      lock.unlock();
      try {
        executables[index]->prepare(assembler);
        if (on_gpu) executables[index]->load(gpu);
      } catch (...) {
        errors[index] = std::current_exception();
      }
      lock.lock();
      ++done;
      finished_one.notify_one();
    }
  };

  std::vector<std::jthread> threads;
  for (size_t i = 0; i < thread_count; ++i) threads.emplace_back(work);
  std::unique_lock lock(mutex);
  while (!finished_one.wait_for(lock, 50ms, [&] { return done == total; })) {
    progress.show("compiling", done, total);
    lock.unlock();
    poll();
    lock.lock();
  }
  return errors;
}

Timings summary_of(const Timings& sorted) {
  if (sorted.empty()) return {};
  return {sorted[sorted.size() / 2], sorted[sorted.size() / 5], sorted[sorted.size() * 4 / 5]};
}

/// One run of the autotuner.
class Tuner {
 public:
  explicit Tuner(Contest& contest)
      : contest_(contest), progress_(contest.kernel), errors_(contest.configs.size()), executables_(errors_.size()) {}

  size_t first_that_compiles() {
    for (size_t config = 0; config < count(); ++config) {
      const auto compile = [&] {
        if (Executable* executable = contest_.lower(config)) executable->prepare();
      };
      if (survives(config, compile)) return config;
    }
    std::rethrow_exception(errors_.front());
  }

  /// Gives what identifies each config's code.
  std::vector<std::string> lower_all() {
    std::vector<std::string> code;
    for (size_t config = 0; config < count(); ++config) {
      survives(config, [&] { executables_[config] = contest_.lower(config); });
      code.push_back(executables_[config] != nullptr ? executables_[config]->id() : "");
    }
    return code;
  }

  /// Gives the configs that are still in.
  std::vector<size_t> prepare_lowered() {
    std::vector<Executable*> lowered = executables_;
    std::erase(lowered, nullptr);
    const std::vector<std::exception_ptr> errors = prepare_all(lowered, progress_, [&] { contest_.poll(); });
    std::vector<size_t> survivors;
    for (size_t config = 0, next = 0; config < count(); ++config) {
      const std::exception_ptr error = executables_[config] != nullptr ? errors[next++] : nullptr;
      if (error) rule_out(config, error);
      if (!errors_[config]) survivors.push_back(config);
    }
    if (survivors.empty()) std::rethrow_exception(errors_.front());
    return survivors;
  }

  Choice choose_on_gpu() {
    const StoredChoice stored(contest_, lower_all());
    const bool can_time = contest_.stream && !cuda::is_capturing(*contest_.stream);
    if (std::optional<Choice> known = stored.load(!can_time)) return *known;
    if (!can_time) return {.config = first_that_compiles(), .is_final = false, .needs_reset = false};
    prepare_lowered();
    Choice choice = contest_.has_own_timing ? time_each() : race_all(*contest_.stream);
    if (errors_[choice.config]) std::rethrow_exception(errors_[choice.config]);
    stored.store(choice);
    return choice;
  }

 private:
  size_t count() const { return errors_.size(); }

  /// Takes a step, unless the config is ruled out already, and says whether it is still in.
  template <class Step>
  bool survives(size_t config, const Step& step) {
    try {
      if (!errors_[config]) step();
    } catch (const std::exception&) {
      rule_out(config, std::current_exception());
    }
    return !errors_[config];
  }

  void rule_out(size_t config, const std::exception_ptr& error) {
    if (!contest_.rules_out(config, error)) std::rethrow_exception(error);
    errors_[config] = error;
  }

  Choice race_all(cuda::Stream stream) {
    const auto run = [&](size_t config) { return survives(config, [&] { contest_.launch(config); }); };
    const Race outcome = race(count(), run, stream, progress_);
    Choice choice{outcome.winner.value_or(0)};
    std::ranges::transform(outcome.timings, std::back_inserter(choice.timings), summary_of);
    return choice;
  }

  Choice time_each() {
    Choice choice{.timings = std::vector<Timings>(count())};
    std::vector<Timings>& timings = choice.timings;
    for (size_t config = 0; config < count(); ++config) {
      progress_.show("timing", config, count());
      if (!survives(config, [&] { timings[config] = contest_.time(config); })) continue;
      if (errors_[choice.config] || timings[config].at(0) < timings[choice.config].at(0)) choice.config = config;
    }
    return choice;
  }

  Contest& contest_;
  TuningProgress progress_;
  std::vector<std::exception_ptr> errors_;
  std::vector<Executable*> executables_;
};

}  // namespace

bool Contest::rules_out(size_t /*config*/, const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const OutOfResources&) {
    return true;
  } catch (const StaticAssertError&) {
    return true;
  } catch (const cuda::AssemblerError&) {
    return true;
  } catch (...) {
    return false;
  }
}

Choice choose(Contest& contest, Device device) {
  Tuner tuner(contest);
  if (device == Device::Cuda && contest.configs.size() > 1) return tuner.choose_on_gpu();
  const bool can_time = contest.stream && !(device == Device::Cuda && cuda::is_capturing(*contest.stream));
  return {.config = tuner.first_that_compiles(), .is_final = can_time, .needs_reset = can_time};
}

std::vector<size_t> compile_all(Contest& contest) {
  Tuner tuner(contest);
  tuner.lower_all();
  return tuner.prepare_lowered();
}

StoredChoice::StoredChoice(const Contest& contest, const std::vector<std::string>& code)
    : contest_(contest),
      key_(fmt::format("tilec {} tuning on {} for {}\n", build_identity(), cuda::current_context().device->name,
                       contest.key)) {
  for (size_t config = 0; config < code.size(); ++config) key_ += contest.configs[config] + ' ' + code[config] + '\n';
}

CacheEntry StoredChoice::entry(bool is_sized) const {
  std::string key = key_;
  for (const uint64_t size : contest_.sizes) key += is_sized ? fmt::format(" 2^{}", std::bit_width(size)) : "";
  Settings settings = settings_;
  settings.require_cache &= !is_sized;
  return {settings, contest_.kernel + "_tuning", key};
}

std::optional<Choice> StoredChoice::load(bool any_size) const {
  const bool must = any_size || settings_.require_cache;
  if (!contest_.stores_winner || !settings_.stores_tuning || !(contest_.recalls_winner || must)) return std::nullopt;
  std::optional<Files> files = entry(true).load();
  const bool is_final = files || settings_.require_cache;
  if (!files && must) files = entry(false).load();
  if (!files) return std::nullopt;

  Choice choice{.is_final = is_final, .needs_reset = !any_size && !contest_.recalls_winner};
  std::istringstream(files->at("winner")) >> choice.config;
  std::istringstream lines(files->at("timings"));
  for (std::string line; std::getline(lines, line);) {
    Timings& times = choice.timings.emplace_back();
    std::istringstream words(line);
    for (std::string word; words >> word;) times.push_back(std::stof(word));
  }
  return choice;
}

void StoredChoice::store(const Choice& choice) const {
  if (!contest_.stores_winner || !settings_.stores_tuning) return;
  std::string timings;
  for (const Timings& times : choice.timings) {
    for (const float time : times) timings += fmt::format("{} ", time);
    timings += '\n';
  }
  for (const bool is_sized : {true, false}) {
    entry(is_sized).store({{"winner", std::to_string(choice.config)}, {"timings", timings}});
  }
}

}  // namespace tilec::runtime
