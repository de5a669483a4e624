/// The events of one track, which are in order and do not overlap. Every question takes one binary search, so
/// drawing costs the same however many there are.
class Track {
  static fields = ["start", "length", "name", "activity", "begin", "end", "amount", "placing", "estimated"];

  constructor({name, device, events}) {
    Object.assign(this, {name, device, events, count: events.length / Track.fields.length});
    [this.starts, this.ends, this.busyBefore, this.itemsBefore] =
        Array.from({length: 4}, () => new Float64Array(this.count + 1));
    for (let index = 0; index < this.count; ++index) {
      const start = this.field(index, 0), length = this.field(index, 1);
      this.starts[index] = Math.max(start, this.ends[index - 1] ?? 0);
      this.ends[index] = Math.max(start + length, this.starts[index]);
      this.busyBefore[index + 1] = this.busyBefore[index] + this.ends[index] - this.starts[index];
      this.itemsBefore[index + 1] =
          this.itemsBefore[index] + (this.activity(index) === "compute" ? Number(this.field(index, 6)) : 0);
    }
  }

  field(index, position) { return this.events[index * Track.fields.length + position]; }
  activity(index) { return trace.activities[this.field(index, 3)]; }
  event(index) { return Object.fromEntries(Track.fields.map((key, position) => [key, this.field(index, position)])); }

  firstEndingAfter(time) {
    let low = 0, high = this.count;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.ends[middle] > time) high = middle; else low = middle + 1;
    }
    return low;
  }

  sumUntil(before, time) {
    const index = this.firstEndingAfter(time);
    if (index === this.count || time <= this.starts[index]) return before[index];
    const part = (time - this.starts[index]) / (this.ends[index] - this.starts[index]);
    return before[index] + part * (before[index + 1] - before[index]);
  }

  busy(from, to) { return this.sumUntil(this.busyBefore, to) - this.sumUntil(this.busyBefore, from); }
  items(from, to) { return this.sumUntil(this.itemsBefore, to) - this.sumUntil(this.itemsBefore, from); }

  /// The index of the event at this time, or of one within `reach` of it. -1 if there is none.
  find(time, reach) {
    const next = this.firstEndingAfter(time);
    if (next < this.count && this.starts[next] <= time + reach) return next;
    return next > 0 && this.ends[next - 1] >= time - reach ? next - 1 : -1;
  }

  describe(index) {
    const event = this.event(index), activity = this.activity(index);
    const lines = [trace.names[event.name], `${activity}: ${duration(event.length)}, from ${moment(event.start, 100)}`];
    if (activity === "compute") {
      lines.push(`${event.amount} work-items, ids ${event.begin} to ${event.end}`, trace.placings[event.placing]);
    } else if (activity === "stage") {
      lines.push(`frame ${event.begin}`);
    } else if (event.amount > 0) {
      lines.push(bytes(event.amount) + (event.length > 0 ? ` at ${rate(1e9 * event.amount / event.length)}` : ""),
                 `bytes ${event.begin} to ${event.end}`);
    }
    if (event.estimated) lines.push("Too short to be timed: its length is the expected one.");
    return lines.join("\n");
  }
}
