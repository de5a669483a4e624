#include "cluster/exchanger.hpp"

namespace chorus::cluster {
namespace {

using Messages = std::vector<Exchange::Message>;

/// Takes up to `most` bytes off the front.
ByteSet take_front(ByteSet& bytes, Bytes most) {
    ByteSet taken;
    for (const ByteRange range : bytes) {
        if (most == 0) break;
        const Bytes size = std::min(range.size(), most);
        taken.add({range.begin, range.begin + size});
        most -= size;
    }
    bytes.remove(taken.hull());
    return taken;
}

/// One round's bytes in one direction, packed peer after peer.
class PackedMessages {
public:
    /// Takes up to `most_each` bytes off each message. Unless `packs_all`, a contiguous range is not packed.
    PackedMessages(Messages& messages, Bytes most_each, bool packs_all) {
        for (Exchange::Message& message : messages) {
            ByteSet bytes = take_front(message.bytes, most_each);
            const Bytes size = bytes.size();
            if (size == 0) continue;
            const bool is_packed = packs_all || size != bytes.hull().size();
            items.push_back(
                {message.peer, std::move(bytes), {packed_size_, packed_size_ + (is_packed ? size : 0)}});
            packed_size_ = items.back().packed.end;
            total += size;
        }
        if (packs_all || packed_size_ > 0) packed_ = allocate_pageable(packed_size_);
    }

    struct Item {
        Rank peer;
        ByteSet bytes;
        ByteRange packed;  ///< Its place in `packed_`. Empty if it is transferred in place.
    };

    std::span<std::byte> message(const Item& item, std::byte* memory) const {
        if (item.packed.empty()) return {memory + item.bytes.hull().begin, item.bytes.size()};
        return {packed_.get() + item.packed.begin, item.packed.size()};
    }

    void pack(const Item& item, const std::byte* memory) const {
        for_each_packed(item, [&](std::byte* packed, ByteRange range) {
            std::memcpy(packed, memory + range.begin, range.size());
        });
    }

    void unpack(std::byte* memory) const {
        for (const Item& item : items)
            for_each_packed(item, [&](const std::byte* packed, ByteRange range) {
                std::memcpy(memory + range.begin, packed, range.size());
            });
    }

    std::byte* packed() const { return packed_.get(); }

    std::vector<ByteRange> by_peer(Rank ranks) const {
        std::vector<ByteRange> ranges(ranks);
        for (const Item& item : items) ranges[item.peer] = item.packed;
        return ranges;
    }

    SmallVector<Item, 2> items;
    Bytes total = 0;

private:
    template <class Visit>
    void for_each_packed(const Item& item, Visit visit) const {
        if (item.packed.empty()) return;
        std::byte* next = packed_.get() + item.packed.begin;
        for (const ByteRange range : item.bytes) visit(std::exchange(next, next + range.size()), range);
    }

    Bytes packed_size_ = 0;
    HostMemory packed_;
};

ByteSet bytes_of_all(const Messages& messages) {
    ByteSet bytes;
    for (const Exchange::Message& message : messages) bytes.add(message.bytes);
    return bytes;
}

}  // namespace

void Exchanger::move_bytes(const BufferRef& buffer, const Exchange& exchange) {
    if (exchange.empty()) return;
    if (exchange.kind == Exchange::Kind::direct) return exchange_directly(buffer, exchange);
    team_.agree_during([&] {
        exchange.kind == Exchange::Kind::gather ? gather(buffer, exchange.parts)
                                                : exchange_all_to_all(buffer, exchange);
    });
}

/// Each peer's bytes get their own `access`, since the engine waits for the whole hull of a request. The hull
/// of two halos would include the interior.
void Exchanger::exchange_directly(const BufferRef& buffer, Exchange exchange) {
    for (;;) {
        const PackedMessages in(exchange.received, largest_, false);
        const PackedMessages out(exchange.sent, largest_, false);
        if (in.total + out.total == 0) return;
        for (const PackedMessages::Item& item : in.items) {
            engine_.access(buffer.id, item.bytes, Access::overwrite);
            team_.network().receive(item.peer, team_.tag(), in.message(item, buffer.memory));
        }
        for (const PackedMessages::Item& item : out.items) {
            engine_.access(buffer.id, item.bytes, Access::read);
            out.pack(item, buffer.memory);
            team_.network().send(item.peer, team_.tag(), out.message(item, buffer.memory));
        }
        wait(buffer.name, in.total + out.total);
        in.unpack(buffer.memory);
    }
}

void Exchanger::gather(const BufferRef& buffer, std::span<const ByteRange> parts) {
    ByteSet rest;
    for (const ByteRange part : parts) rest.add(part);
    const ByteRange own = parts[team_.rank()];
    if (!own.empty()) engine_.access(buffer.id, own, Access::read);
    if (const ByteSet others = rest - own; !others.empty())
        engine_.access(buffer.id, others, Access::overwrite);

    std::vector<ByteRange> within(parts.size());
    while (!rest.empty()) {
        const ByteRange stripe{rest.hull().begin, rest.hull().begin + largest_};
        std::ranges::transform(parts, within.begin(), [&](ByteRange part) {
            part = part & stripe;
            return part.empty() ? ByteRange{} : ByteRange{part.begin - stripe.begin, part.end - stripe.begin};
        });
        team_.network().gather(buffer.memory + stripe.begin, within);
        wait(buffer.name, (rest & stripe).size());
        rest.remove(stripe);
    }
}

void Exchanger::exchange_all_to_all(const BufferRef& buffer, Exchange exchange) {
    if (const ByteSet bytes = bytes_of_all(exchange.sent); !bytes.empty())
        engine_.access(buffer.id, bytes, Access::read);
    if (const ByteSet bytes = bytes_of_all(exchange.received); !bytes.empty())
        engine_.access(buffer.id, bytes, Access::overwrite);
    const Rank ranks = team_.ranks();
    const Bytes most_each = std::max<Bytes>(largest_ / ranks, 1);
    for (Bytes done = 0; done < exchange.largest_message; done += most_each) {
        const PackedMessages in(exchange.received, most_each, true);
        const PackedMessages out(exchange.sent, most_each, true);
        for (const PackedMessages::Item& item : out.items) out.pack(item, buffer.memory);
        team_.network().all_to_all(out.packed(), out.by_peer(ranks), in.packed(), in.by_peer(ranks));
        wait(buffer.name, in.total + out.total);
        in.unpack(buffer.memory);
    }
}

void Exchanger::reduce(std::string_view name, std::span<std::byte> values, Bytes element,
                       const Network::Combine& combine) {
    const Bytes most = std::max(round_down(largest_, element), element);
    team_.agree_during([&] {
        for (Bytes at = 0; at < values.size(); at += most) {
            const std::span part = values.subspan(at, std::min(most, values.size() - at));
            team_.network().reduce(part, element, combine);
            wait(name, part.size());
        }
    });
}

void Exchanger::wait(std::string_view name, Bytes bytes) {
    trace::Recorder* const recorder = engine_.recorder();
    if (recorder == nullptr) return team_.wait();
    trace::Record record{trace::Activity::network, recorder->label(name), {recorder->now()}};
    team_.wait();
    record.span.end = recorder->now();
    record.end = record.amount = bytes;
    recorder->add(record);
}

}  // namespace chorus::cluster
