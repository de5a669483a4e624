#include "runtime/inspection.hpp"

#include "analysis/invariant_terms.hpp"
#include "base/hash.hpp"
#include "base/memory.hpp"

#include <bit>
#include <cstring>
#include <numeric>

namespace chorus::detail {
namespace {

constexpr std::string_view inspector_source =
#include "inspector.cl.inc"
    ;

// These two are laid out as in inspector.cl.
struct SitePlan {
    std::uint64_t limit = 0;
    std::uint64_t goes_beyond = 0;
    std::uint64_t shift = 0;
    std::uint64_t first_unit = 0;
    std::uint64_t units = 0;
    std::uint64_t first_word = 0;
};

struct SiteBounds {
    std::uint32_t inverse_of_first;
    std::uint32_t end;
    std::uint32_t widest;
};

constexpr std::uint64_t word_bits = 32;

/// An index may be an `int`, which a compiler may widen so that it does not wrap as the inspector's does. So
/// elements from here on are left to the proof.
constexpr std::uint64_t most_inspected_elements = std::uint64_t{1} << 31U;

/// How a pass lays out its results. A row holds the bounds of each site and then a count of uncertain rounds.
/// Each word of a slice's results is the greatest in its rows.
struct ResultRows {
    std::size_t per_slice = 1;
    std::size_t words;

    /// One row takes barriers, which a CPU's inspector must not have: in a kernel with a barrier, PoCL 3.1
    /// lets a group's first item decide for all whether a loop under `uniform || divergent` runs. So a CPU's
    /// cores share several rows, each of whole cache lines.
    ResultRows(const RuntimeState& runtime, const InspectedLaunch& launch)
        : words(launch.kernel.accesses.inspector.sites.size() * words_per_site + 1) {
        if (std::ranges::none_of(launch.devices,
                                 [&](DeviceId device) { return runtime.infos()[device].type == "cpu"; }))
            return;
        per_slice = 16;
        words = divide_up(words, words_per_line) * words_per_line;
    }

    Bytes row_size() const { return words * sizeof(std::uint32_t); }

    static constexpr std::size_t words_per_site = sizeof(SiteBounds) / sizeof(std::uint32_t);
    static constexpr std::size_t words_per_line = 16;
};

template <class Value>
Operand operand_of(const Value& value) {
    const auto bytes = std::as_bytes(std::span(&value, 1));
    return {.value = {bytes.begin(), bytes.end()}};
}

/// Calls `visit(first, end)` for each run of set bits.
void for_each_run(std::span<const std::uint32_t> words,
                  absl::FunctionRef<void(std::uint64_t, std::uint64_t)> visit) {
    std::optional<std::uint64_t> first;
    for (std::size_t index = 0; index < words.size(); ++index) {
        const std::uint32_t word = words[index];
        for (std::uint32_t edges = word ^ (word << 1U | (first ? 1U : 0U)); edges != 0; edges &= edges - 1) {
            const std::uint64_t bit = index * word_bits + static_cast<unsigned>(std::countr_zero(edges));
            if (first) visit(*first, bit);
            first = first ? std::nullopt : std::optional(bit);
        }
    }
    if (first) visit(*first, words.size() * word_bits);
}

class Inspection {
public:
    Inspection(RuntimeState& runtime, const InspectedLaunch& launch, const HelperKernels& inspector)
        : runtime_(runtime),
          launch_(launch),
          program_(launch.kernel.accesses),
          inspector_(inspector),
          rows_(runtime, launch),
          shape_(launch.shape) {
        shape_.chosen_axis = shape_.axis();
        shape_.groups_per_slice *= divide_up(shape_.slices(), tuning::inspected_slices);
        for (const std::uint32_t access : program_.inspector.sites)
            sites_.push_back(site_for(program_.accesses[access]));
        windows_.resize(launch.indices.size());
        rounds_.resize(shape_.slices());
    }

    InspectionResult run() {
        const auto inputs = InvariantTerms(program_).inspector_inputs(launch_.call.values);
        if (!inputs || shape_.groups(shape_.axis()) > UINT32_MAX) return {result()};
        inputs_ = *inputs;

        // Uncertain rounds can cost thousands of times what the kernel does. So the corners get few at first,
        // and if those run out, a sample shows how many are needed.
        most_rounds_ = tuning::few_uncertain_rounds;
        bool has_guess = find_windows(Items::corners);
        const bool needs_more_rounds = has_guess && slices_out_of_rounds() > 0;
        most_rounds_ = tuning::most_uncertain_rounds;
        if (needs_more_rounds) {
            forget();
            find_windows(Items::samples);
            forget();
            if (2 * slices_out_of_rounds() > shape_.slices()) {
                most_rounds_ = tuning::few_uncertain_rounds;  // the loops end up widened either way
            } else if (const Seconds cost = time_of_uncertain_rounds(); cost > launch_.allowance) {
                return {result(), cost};
            }
            has_guess = find_windows(Items::corners);
        }

        if (has_guess && confirm_guess()) return {result()};
        forget();
        if (find_windows(Items::all)) mark_elements();
        return {result()};
    }

private:
    /// Those that a pass runs: all, the groups at the corners of each slice, or one item of each such group.
    enum class Items : std::uint8_t { all, corners, samples };

    /// The bitmaps of one pass, in which the inspector marks the elements of some sites.
    struct Marks {
        std::unique_ptr<BufferState> table;
        std::vector<ByteSet> by_slice;
    };

    struct Site {
        const MemoryAccess* access;
        const BufferArgument* buffer;  ///< Null for a null pointer.
        std::vector<SitePlan> plans;   ///< By slice, as is the next.
        std::vector<ByteSet> sets{};   ///< Empty if the site is left to the proof.
        std::uint64_t widest = 0;
    };

    const BufferArgument* argument(std::size_t parameter) const {
        const auto* const found =
            std::ranges::find(launch_.call.buffers, parameter, &BufferArgument::parameter);
        return found == launch_.call.buffers.end() ? nullptr : found;
    }

    Site site_for(const MemoryAccess& access) const {
        const BufferArgument* const buffer = argument(access.parameter);
        SitePlan plan{.shift = static_cast<std::uint64_t>(std::countr_zero(access.element))};
        if (buffer != nullptr) {
            const std::uint64_t size = buffer->range.size() / std::max<Bytes>(buffer->pixel_size, 1);
            plan.limit = std::min(size, most_inspected_elements << plan.shift);
            plan.goes_beyond = size > plan.limit ? 1 : 0;
        }
        return {&access, buffer, std::vector(shape_.slices(), plan)};
    }

    static ByteRange bytes_of(const Site& site, std::uint64_t first_unit, std::uint64_t end_unit) {
        const Bytes unit = std::max<Bytes>(site.buffer->pixel_size, 1) << site.plans.front().shift;
        const ByteRange range = site.buffer->range;
        return range & ByteRange{range.begin + first_unit * unit, range.begin + end_unit * unit};
    }

    InspectedSets result() const {
        InspectedSets found{launch_.kernel.code_digest, shape_, {}};
        for (std::size_t index = 0; index < sites_.size(); ++index) {
            if (!sites_[index].sets.empty())
                found.by_access[program_.inspector.sites[index]] =
                    std::make_shared<const SliceSets>(sites_[index].sets);
        }
        if (found.by_access.empty()) found.shape = launch_.shape;
        return found;
    }

    void forget() {
        for (Site& site : sites_) site = site_for(*site.access);
        for (std::vector<ByteSet>& windows : windows_) windows.clear();
    }

    std::uint64_t slices_out_of_rounds() const {
        return static_cast<std::uint64_t>(
            std::ranges::count_if(rounds_, [&](std::uint32_t rounds) { return rounds > most_rounds_; }));
    }

    /// In a full pass, if each item takes as many as the slowest of its slice did in the last pass.
    Seconds time_of_uncertain_rounds() const {
        double cycles_per_second = 0;
        for (const DeviceId device : launch_.devices)
            cycles_per_second += runtime_.devices()[device].traits.nominal_speed * 1e9;
        const double mean = std::accumulate(rounds_.begin(), rounds_.end(), 0.0) / real(rounds_.size());
        return real(shape_.items()) * mean * tuning::cycles_per_inspected_round / cycles_per_second;
    }

    /// Each level of indices takes a pass to show which part of the next level a slice reads, and a last pass
    /// marks the elements. But most addresses rise with the ids, so the groups at a slice's corners predict
    /// both its windows and its bitmaps, and one full pass does it all. False if that pass has read outside a
    /// window or could not run. What it found must then be forgotten.
    bool confirm_guess() {
        const std::vector<Site*> guessed = overlapping_sites();
        for (Site* site : guessed) {
            for (ByteSet& bytes : site->sets) {
                const ByteRange hull = bytes.hull();
                const Bytes margin = hull.size() / tuning::window_margin_divisor;
                bytes = site->buffer->range &
                        ByteRange{saturating_subtract(hull.begin, margin), hull.end + margin};
            }
        }
        const Marks marks = make_marks(guessed, false);
        if (!find_bounds(Items::all, marks) || !windows_suffice()) return false;

        const std::vector<Site*> sites = overlapping_sites();
        if (!marks.table || !std::ranges::all_of(sites, has_bitmaps_for_bounds)) {
            mark_elements();
        } else {
            read_marks(sites, marks);
        }
        return true;
    }

    static bool has_bitmaps_for_bounds(const Site* site) {
        return std::ranges::equal(site->sets, site->plans, [&](const ByteSet& bytes, const SitePlan& plan) {
            return bytes.empty() ||
                   bytes_of(*site, plan.first_unit, plan.first_unit + plan.units).contains(bytes.hull());
        });
    }

    LaunchFootprint footprint_so_far() const {
        Call call = launch_.call;
        const InspectedSets so_far = result();
        call.inspected = &so_far;
        return infer(call, shape_).footprint;
    }

    ByteRange window_in(const LaunchFootprint& footprint, std::size_t index, std::uint64_t slice) const {
        const BufferArgument* const buffer = argument(program_.inspector.index_buffers[index]);
        return footprint.hull(buffer->slot, {slice, slice + 1}) & buffer->range;
    }

    bool windows_suffice() const {
        if (windows_.empty()) return true;
        const LaunchFootprint footprint = footprint_so_far();
        for (std::size_t index = 0; index < windows_.size(); ++index) {
            for (std::uint64_t slice = 0; slice < windows_[index].size(); ++slice) {
                const ByteRange read = window_in(footprint, index, slice);
                if (!read.empty() && !windows_[index][slice].contains(read)) return false;
            }
        }
        return true;
    }

    /// Opens the index buffers level by level. False if no device can run the inspector.
    bool find_windows(Items items) {
        for (bool is_first = true; open_index_buffers() || is_first; is_first = false) {
            if (!find_bounds(items, {})) return false;
        }
        return true;
    }

    /// Opens the index buffers of which each slice is known to need little, or else all that are left. False
    /// if none was left.
    bool open_index_buffers() {
        if (std::ranges::none_of(windows_, &std::vector<ByteSet>::empty)) return false;
        const LaunchFootprint footprint = footprint_so_far();
        for (const bool takes_all : {false, true}) {
            bool has_opened = false;
            for (std::size_t index = 0; index < windows_.size(); ++index) {
                const BufferArgument* const buffer = argument(program_.inspector.index_buffers[index]);
                if (!windows_[index].empty() || launch_.indices[index] == nullptr) continue;
                std::vector<ByteSet> hulls;
                Bytes total = 0;
                for (std::uint64_t slice = 0; slice < shape_.slices(); ++slice)
                    total += hulls.emplace_back(window_in(footprint, index, slice)).size();
                if (!takes_all && total > 2 * buffer->range.size() &&
                    buffer->range.size() >= tuning::least_inspected)
                    continue;
                windows_[index] = std::move(hulls);
                has_opened = true;
            }
            if (has_opened) return true;
        }
        return false;
    }

    std::unique_ptr<BufferState> make_table(Bytes size, const void* contents = nullptr) const {
        HostAllocation allocation{allocate_pageable(size)};
        if (contents != nullptr) std::memcpy(allocation.memory.get(), contents, size);
        auto table = std::make_unique<BufferState>(runtime_.shared_from_this(), std::move(allocation), size,
                                                   contents != nullptr);
        runtime_.engine().set_purpose(table->id, Purpose::used_once);
        return table;
    }

    const std::uint32_t* read_table(const BufferState& table) const {
        runtime_.engine().read_internal(table.id, ByteRange{0, table.bytes()});
        return reinterpret_cast<const std::uint32_t*>(table.memory);
    }

    std::vector<std::uint64_t> plan_words() const {
        std::vector<std::uint64_t> words;
        for (std::uint64_t slice = 0; slice < shape_.slices(); ++slice) {
            words.insert(words.end(), inputs_.begin(), inputs_.end());
            for (std::size_t index = 0; index < windows_.size(); ++index) {
                const ByteRange window =
                    windows_[index].empty() ? ByteRange{} : windows_[index][slice].hull();
                const Bytes origin =
                    window.empty() ? 0 : argument(program_.inspector.index_buffers[index])->range.begin;
                words.insert(words.end(), {window.begin - origin, window.end - origin});
            }
            for (const Site& site : sites_) {
                const SitePlan& plan = site.plans[slice];
                words.insert(words.end(), {plan.limit, plan.goes_beyond, plan.shift, plan.first_unit,
                                           plan.units, plan.first_word});
            }
        }
        return words;
    }

    Extent rows_of(const BufferState& table) const {
        const auto row = static_cast<std::int64_t>(table.bytes() / shape_.slices());
        return Extent(
            {Sweep{.active = shape_.whole(), .step = row, .end = row, .bounds = {0, table.bytes()}}});
    }

    /// False if no device can run it.
    bool launch(Items items, const BufferState& results, const Marks& marks) const {
        const std::vector<std::uint64_t> words = plan_words();
        const auto plans = make_table(std::span(words).size_bytes(), words.data());
        auto footprint = std::make_shared<LaunchFootprint>(LaunchFootprint{shape_, {}});
        LaunchRequest request;
        const auto pass = [&](const BufferState* buffer, ByteRange range, Access access, const auto& extent) {
            if (buffer == nullptr) return request.operands.push_back({});
            const auto slot =
                static_cast<Slot>(std::ranges::find(request.buffers, buffer->id) - request.buffers.begin());
            if (slot == request.buffers.size()) request.buffers.push_back(buffer->id);
            footprint->uses.push_back({slot, access, extent(), request.operands.size()});
            request.operands.push_back({.slot = slot, .range = range});
        };
        pass(plans.get(), {0, plans->bytes()}, Access::read, [&] { return rows_of(*plans); });
        pass(&results, {0, results.bytes()}, Access::update, [&] { return rows_of(results); });
        pass(marks.table.get(), {0, marks.table ? marks.table->bytes() : 0}, Access::update,
             [&] { return Extent::of_sets(marks.by_slice); });
        for (const std::uint64_t number : {std::uint64_t{shape_.axis()}, shape_.groups_per_slice,
                                           static_cast<std::uint64_t>(items), std::uint64_t{most_rounds_}})
            request.operands.push_back(operand_of(static_cast<std::uint32_t>(number)));
        request.operands.push_back({.local_size = rows_.row_size()});
        for (std::size_t index = 0; index < windows_.size(); ++index) {
            const bool is_open = !windows_[index].empty();
            pass(is_open ? launch_.indices[index] : nullptr,
                 is_open ? argument(program_.inspector.index_buffers[index])->range : ByteRange{},
                 Access::read, [&] { return Extent::of_sets(windows_[index]); });
        }

        LaunchSpec spec;
        spec.name = "the inspector of " + launch_.kernel.name;
        spec.footprint = footprint;
        spec.alignment = std::max(launch_.kernel.alignment, sizeof(std::uint64_t));
        spec.is_helper = true;
        spec.slot_names = spec.parameter_names =
            std::vector<std::string>(request.buffers.size(), "inspection");
        spec.profile = runtime_.profiles().profile(
            digest({"inspector", std::to_string(static_cast<int>(items)), launch_.kernel.code_digest}),
            shape_.items());
        spec.kernels.resize(runtime_.devices().size());
        for (const DeviceId device : launch_.devices) {
            if (!inspector_.run_on(device) || !inspector_.on(device, 0)->limits.allow(shape_.local) ||
                runtime_.engine().has_failed(device) ||
                !runtime_.engine()
                     .excess_demand(device, {footprint.get(), request.buffers, spec.alignment})
                     .empty())
                continue;
            spec.eligible.push_back(device);
            spec.kernels[device] = inspector_.on(device, 0);
        }
        if (spec.eligible.empty()) return false;
        request.spec = std::make_shared<const LaunchSpec>(std::move(spec));
        runtime_.engine().launch(std::move(request));
        return true;
    }

    std::unique_ptr<BufferState> make_results() const {
        return make_table(shape_.slices() * rows_.per_slice * rows_.row_size());
    }

    bool find_bounds(Items items, const Marks& marks) {
        const auto table = make_results();
        if (!launch(items, *table, marks)) return false;
        const std::uint32_t* const words = read_table(*table);
        const auto result_of = [&](std::uint64_t slice, std::size_t word) {
            std::uint32_t greatest = 0;
            for (std::size_t row = 0; row < rows_.per_slice; ++row)
                greatest = std::max(greatest, words[(slice * rows_.per_slice + row) * rows_.words + word]);
            return greatest;
        };
        for (std::uint64_t slice = 0; slice < shape_.slices(); ++slice)
            rounds_[slice] = result_of(slice, sites_.size() * ResultRows::words_per_site);
        for (std::size_t index = 0; index < sites_.size(); ++index) {
            Site& site = sites_[index];
            if (site.buffer == nullptr) continue;
            site.sets.assign(shape_.slices(), {});
            site.widest = 0;
            for (std::uint64_t slice = 0; slice < shape_.slices(); ++slice) {
                const std::size_t word = index * ResultRows::words_per_site;
                const SiteBounds own{result_of(slice, word), result_of(slice, word + 1),
                                     result_of(slice, word + 2)};
                site.widest = std::max<std::uint64_t>(site.widest, own.widest);
                if (own.end > 0) site.sets[slice] = bytes_of(site, ~own.inverse_of_first, own.end);
            }
            if (site.widest == UINT32_MAX) site.sets.clear();
        }
        return true;
    }

    /// The sites of each buffer in which the slices' bounds overlap, unless that only costs a few reads.
    std::vector<Site*> overlapping_sites() {
        std::map<Slot, std::vector<Site*>> by_slot;
        for (Site& site : sites_) {
            if (!site.sets.empty() && site.buffer->range.size() >= tuning::least_inspected)
                by_slot[site.buffer->slot].push_back(&site);
        }
        std::vector<Site*> chosen;
        for (const auto& [slot, sites] : by_slot) {
            const Extent all = united(sites, [](const Site&) { return true; });
            Bytes in_slices = 0;
            for (std::uint64_t slice = 0; slice < shape_.slices(); ++slice)
                in_slices += all.size({slice, slice + 1});
            const Bytes shared = in_slices - all.size(shape_.whole());
            const bool is_written =
                std::ranges::any_of(sites, [](const Site* site) { return site->access->writes(); });
            if (shared <= (is_written ? 0 : tuning::least_inspected)) continue;
            std::ranges::copy_if(sites, std::back_inserter(chosen), [](const Site* site) {
                return site->widest <= tuning::widest_marked + site->access->size / site->access->element;
            });
        }
        return chosen;
    }

    Extent united(const std::vector<Site*>& sites, absl::FunctionRef<bool(const Site&)> counts) const {
        std::vector<ByteSet> sets(shape_.slices());
        for (const Site* site : sites) {
            for (std::uint64_t slice = 0; counts(*site) && slice < sets.size(); ++slice)
                sets[slice].add(site->sets[slice]);
        }
        return Extent::of_sets(std::move(sets));
    }

    /// Gives each of the sites a bitmap for each slice, with units that are `coarser` bits wider. Returns the
    /// bytes of each slice's bitmaps.
    std::vector<ByteSet> lay_out_bitmaps(const std::vector<Site*>& sites, unsigned coarser,
                                         bool keeps_stores_exact) const {
        std::vector<ByteSet> by_slice;
        std::uint64_t words = 0;
        for (std::uint64_t slice = 0; slice < shape_.slices(); ++slice) {
            const std::uint64_t first = words;
            for (Site* site : sites) {
                SitePlan& plan = site->plans[slice];
                plan.shift = static_cast<unsigned>(std::countr_zero(site->access->element)) +
                             (keeps_stores_exact && site->access->writes() ? 0 : coarser);
                const Bytes unit = std::max<Bytes>(site->buffer->pixel_size, 1) << plan.shift;
                const ByteRange hull = site->sets[slice].hull();
                if (hull.empty()) continue;
                plan.first_unit = (hull.begin - site->buffer->range.begin) / unit;
                plan.units = divide_up(hull.end - site->buffer->range.begin, unit) - plan.first_unit;
                plan.first_word = std::exchange(words, words + divide_up(plan.units, word_bits));
            }
            by_slice.emplace_back(ByteRange{first * sizeof(std::uint32_t), words * sizeof(std::uint32_t)});
        }
        return by_slice;
    }

    /// None if there are too many ranges.
    static std::optional<std::vector<ByteSet>> read_bitmaps(const Site& site, const std::uint32_t* words,
                                                            std::uint64_t& ranges_left) {
        std::vector<ByteSet> sets;
        for (const SitePlan& plan : site.plans) {
            ByteSet& bytes = sets.emplace_back();
            for_each_run({words + plan.first_word, divide_up(plan.units, word_bits)},
                         [&](std::uint64_t first, std::uint64_t end) {
                             ranges_left = saturating_subtract(ranges_left, 1);
                             if (ranges_left > 0)
                                 bytes.add(bytes_of(site, plan.first_unit + first, plan.first_unit + end));
                         });
            if (ranges_left == 0) return std::nullopt;
        }
        return sets;
    }

    void clear_bitmaps() {
        for (Site& site : sites_) site.plans = site_for(*site.access).plans;
    }

    static Bytes size_of(const std::vector<ByteSet>& layout) {
        return std::transform_reduce(layout.begin(), layout.end(), Bytes{0}, std::plus(),
                                     std::mem_fn(&ByteSet::size));
    }

    /// Bitmaps that are over the budget become coarser if they may, and are left out otherwise. Coarse stores
    /// seem to overlap, which costs a merge, so their bitmaps stay exact if they fit half of the budget.
    Marks make_marks(const std::vector<Site*>& sites, bool may_be_coarse) {
        Bytes budget = 0;
        for (const BufferArgument& buffer : launch_.call.buffers) budget += buffer.range.size() / 2;
        budget = std::clamp(budget, tuning::least_bitmap_budget, tuning::most_bitmap_budget);
        std::vector<Site*> stores = sites;
        std::erase_if(stores, [](const Site* site) { return !site->access->writes(); });
        const bool keeps_stores_exact = size_of(lay_out_bitmaps(stores, 0, true)) <= budget / 2;
        for (unsigned coarser = 0; coarser == 0 || may_be_coarse; ++coarser) {
            clear_bitmaps();
            std::vector<ByteSet> layout = lay_out_bitmaps(sites, coarser, keeps_stores_exact);
            const Bytes size = size_of(layout);
            if (size <= budget) return {size > 0 ? make_table(size) : nullptr, std::move(layout)};
        }
        clear_bitmaps();
        return {};
    }

    void mark_elements() {
        const std::vector<Site*> sites = overlapping_sites();
        const Marks marks = make_marks(sites, true);
        if (marks.table && launch(Items::all, *make_results(), marks)) read_marks(sites, marks);
    }

    void read_marks(const std::vector<Site*>& sites, const Marks& marks) {
        if (sites.empty()) return;
        const std::uint32_t* const words = read_table(*marks.table);
        std::map<Site*, std::vector<ByteSet>> bounds;
        std::map<Slot, std::uint64_t> ranges_left;
        for (Site* site : sites) {
            std::uint64_t& left =
                ranges_left.try_emplace(site->buffer->slot, tuning::most_inspected_ranges).first->second;
            if (auto sets = read_bitmaps(*site, words, left))
                bounds[site] = std::exchange(site->sets, std::move(*sets));
        }
        // Results that lie scattered are cheaper to merge than to fetch one by one.
        for (const auto& entry : ranges_left) {
            const auto is_written = [&](const Site& site) {
                return site.buffer->slot == entry.first && site.access->writes();
            };
            if (united(sites, is_written).bytes({0, divide_up(shape_.slices(), 2)}).boxes().size() <=
                tuning::most_written_boxes)
                continue;
            for (auto& [site, sets] : bounds) {
                if (site->buffer->slot == entry.first) site->sets = std::move(sets);
            }
        }
    }

    RuntimeState& runtime_;
    const InspectedLaunch& launch_;
    const AccessProgram& program_;
    const HelperKernels& inspector_;
    const ResultRows rows_;
    Shape shape_;
    std::vector<Site> sites_;
    std::vector<std::uint64_t> inputs_;
    std::uint32_t most_rounds_ = 0;  ///< The uncertain rounds that an item may run before its loops widen.
    std::vector<std::uint32_t> rounds_;  ///< By slice, the most that an item ran in the last pass.
    std::vector<std::vector<ByteSet>>
        windows_;  ///< By index buffer and slice. Empty until the buffer is opened.
};

}  // namespace

std::shared_ptr<const HelperKernels> inspector_for(RuntimeState& runtime, const InspectedLaunch& launch,
                                                   bool waits) {
    const Inspector& inspector = launch.kernel.accesses.inspector;
    std::string parameters;
    std::string arguments;
    std::string reads;
    for (std::size_t index = 0; index < inspector.index_buffers.size(); ++index) {
        parameters += fmt::format(", global const uchar* index{}", index);
        arguments += fmt::format(", index{}", index);
        reads += fmt::format(" WINDOW({})", index);
    }
    for (std::size_t index = 0; index < inspector.inputs.size(); ++index)
        reads += fmt::format(" INPUT({})", index);
    const ResultRows rows(runtime, launch);
    std::string source = fmt::format(
        "#define WIDEST_MARKED {}\n#define RELAXED {:d}\n#define DOUBLES {:d}\n#define COMPACT {:d}\n"
        "#define INPUT_COUNT {}\n#define INDEX_COUNT {}\n#define SITE_COUNT {}\n"
        "#define ROWS_PER_SLICE {}\n#define ROW_WORDS {}\n"
        "#define INDEX_PARAMETERS {}\n#define INDEX_ARGUMENTS {}\n#define READ_PLAN {}\n{}{}",
        tuning::widest_marked, launch.has_relaxed_math, inspector.uses_doubles,
        inspector.code.size() > tuning::largest_inlined_inspector, inspector.inputs.size(),
        inspector.index_buffers.size(), inspector.sites.size(), rows.per_slice, rows.words, parameters,
        arguments, reads, inspector_source, inspector.code);
    return runtime.helper_programs().get(
        {std::move(source), {"inspect"}, launch.devices, launch.shape.group_items()}, waits);
}

InspectionResult inspect(RuntimeState& runtime, const InspectedLaunch& launch,
                         const HelperKernels& inspector) {
    const trace::Scope scope(runtime.engine().recorder(), trace::Activity::build,
                             "inspecting " + launch.kernel.name);
    return Inspection(runtime, launch, inspector).run();
}

}  // namespace chorus::detail
