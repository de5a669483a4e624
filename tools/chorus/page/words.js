// Numbers as people read them. Times are nanoseconds throughout the page.

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; ++unit) value /= step;
  return `${Number(value.toPrecision(value >= 1000 ? 4 : 3))} ${units[unit]}`;
}

const duration = time => scaled(time, 1000, ["ns", "µs", "ms", "s"]);
const bytes = count => scaled(count, 1024, ["bytes", "KiB", "MiB", "GiB", "TiB"]);
const rate = perSecond => scaled(perSecond, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
const percent = (part, whole) => `${whole > 0 ? Math.round(100 * part / whole) : 0}%`;

/// A moment, with as many digits as tell it from one that is `step` away.
function moment(time, step) {
  const [unit, name] = time >= 1e9 ? [1e9, "s"] : time >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  return `${(time / unit).toFixed(Math.min(9, Math.max(0, -Math.floor(Math.log10(step / unit)))))} ${name}`;
}

const palette = ["#2f7ed8", "#e08a1e", "#3a9d6b", "#c8506b", "#8a67c7", "#2aa5b0", "#a07850", "#8d9a2f"];
const deviceColour = device => palette[device % palette.length];
