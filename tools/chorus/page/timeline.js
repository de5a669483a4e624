/// The tracks, and under them each device's use and share, all on one axis of time.
class Timeline {
  static axis = 22;
  static row = 20;
  static chart = 64;
  static gap = 12;
  static bin = 6;  // pixels
  static hostColours = {staging: "#8a67c7", merging: "#c8506b", build: "#a07850", stage: "#2aa5b0", network: "#8d9a2f"};

  constructor(canvas, details) {
    Object.assign(this, {canvas, details, pen: canvas.getContext("2d")});
    canvas.addEventListener("wheel", event => this.onWheel(event), {passive: false});
    canvas.addEventListener("keydown", event => this.onKey(event));
    canvas.addEventListener("pointerdown", event => canvas.setPointerCapture(event.pointerId));
    canvas.addEventListener("pointermove", event => event.buttons ? this.move(-event.movementX) : this.hover(event));
    canvas.addEventListener("pointerleave", () => details.hidden = true);
    canvas.addEventListener("dblclick", event => this.zoom(0.25, event.offsetX));
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  show(run) {
    this.run = run;
    this.tracks = run.tracks.map(track => new Track(track));
    this.computing = this.tracks.filter(track => track.itemsBefore[track.count] > 0);
    this.whole = [run.start, Math.max(run.end, run.start + 1000)];
    this.look(...(run.covered.at(-1) ?? this.whole));
  }

  get left() { return Math.min(280, this.canvas.clientWidth / 3); }
  get width() { return this.canvas.clientWidth - this.left; }
  get pixel() { return (this.to - this.from) / this.width; }
  timeAt(x) { return this.from + (x - this.left) * this.pixel; }
  xAt(time) { return Math.min(Math.max((time - this.from) / this.pixel, 0), this.width) + this.left; }

  look(from, to) {
    const [first, last] = this.whole, span = Math.min(Math.max(to - from, 100), last - first);
    this.from = Math.min(Math.max(from, first), last - span);
    this.to = this.from + span;
    this.details.hidden = true;
    this.draw();
  }

  move(pixels) { this.look(this.from + pixels * this.pixel, this.to + pixels * this.pixel); }

  zoom(factor, x = this.left + this.width / 2) {
    const pivot = this.timeAt(Math.max(x, this.left));
    factor = Math.max(factor, 100 / (this.to - this.from));
    this.look(pivot - (pivot - this.from) * factor, pivot + (this.to - pivot) * factor);
  }

  onWheel(event) {
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(Math.max(-0.5, Math.min(event.deltaY / 100, 0.5))), event.offsetX);
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.move(event.deltaX);
    else return;
    event.preventDefault();
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey) return;
    if (event.key === "+" || event.key === "=") this.zoom(0.5);
    else if (event.key === "-") this.zoom(2);
    else if (event.key === "ArrowLeft") this.move(-this.width / 8);
    else if (event.key === "ArrowRight") this.move(this.width / 8);
    else return;
    event.preventDefault();
  }

  hover({offsetX: x, offsetY: y, clientX, clientY}) {
    const text = x < this.left ? this.tracks[Math.floor((y - Timeline.axis) / Timeline.row)]?.name : this.describe(x, y);
    this.details.hidden = !text;
    this.details.textContent = text ?? "";
    this.details.style.left = `${Math.min(clientX + 14, innerWidth - this.details.offsetWidth - 20)}px`;
    this.details.style.top = `${Math.min(clientY + 14, innerHeight - this.details.offsetHeight - 4)}px`;
  }

  describe(x, y) {
    const row = Math.floor((y - Timeline.axis) / Timeline.row);
    if (row < 0) return null;
    if (row < this.tracks.length) {
      const index = this.tracks[row].find(this.timeAt(x), 2 * this.pixel);
      return index < 0 ? null : this.tracks[row].describe(index);
    }
    const {uses, shares} = this.bin(x - (x - this.left) % Timeline.bin);
    return [moment(this.timeAt(x), this.pixel), ...this.computing.slice(0, 16).map((track, index) =>
        `${this.run.devices[track.device].name}: ${percent(uses[index], 1)} busy, ${percent(shares[index], 1)} of the work-items`)]
        .join("\n");
  }

  bin(x) {
    const from = this.timeAt(x), to = this.timeAt(x + Timeline.bin);
    const items = this.computing.map(track => track.items(from, to));
    const total = items.reduce((sum, count) => sum + count, 0);
    return {uses: this.computing.map(track => track.busy(from, to) / (to - from)), shares: items.map(count => count / (total || 1))};
  }

  draw() {
    const {canvas, pen} = this, {axis, row, chart, gap} = Timeline;
    const chartsTop = axis + this.tracks.length * row + gap, height = chartsTop + 2 * chart + gap + 2;
    canvas.style.height = `${height}px`;
    const scale = Math.min(devicePixelRatio, 16384 / height);
    [canvas.width, canvas.height] = [canvas.clientWidth * scale, height * scale];
    pen.scale(scale, scale);
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";
    const style = getComputedStyle(canvas);
    this.ink = name => style.getPropertyValue(`--${name}`);

    this.drawAxis(height);
    this.tracks.forEach((track, index) => this.drawTrack(track, axis + index * row));
    this.drawCharts(chartsTop);
  }

  box(colour, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  /// Cut in the middle to fit, since names differ at both ends.
  write(colour, text, x, y, room) {
    const fitting = Math.floor(text.length * room / this.pen.measureText(text).width), half = (fitting - 2) >> 1;
    if (fitting < text.length && half < 2) return;
    this.pen.fillStyle = colour;
    this.pen.fillText(fitting >= text.length ? text : `${text.slice(0, half)}…${text.slice(-half)}`, x, y, room);
  }

  drawAxis(height) {
    const least = 110 * this.pixel, decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * [1, 2, 5, 10].find(factor => factor * decade >= least);
    for (let tick = Math.ceil(this.from / step); tick * step < this.to; ++tick) {
      const x = this.xAt(tick * step);
      this.box(this.ink("line"), x, 2, 1, height);
      this.write(this.ink("faint"), moment(tick * step, step), x + 4, 9, 105);
    }
  }

  /// Events under two pixels wide are drawn together, as a column whose strength is how busy it is.
  drawTrack(track, top) {
    const {pen, pixel, left} = this, {row} = Timeline, right = left + this.width;
    this.write(this.ink("ink"), track.name, 0, top + row / 2, left - 10);
    let x = left;
    for (let index = track.firstEndingAfter(this.from); index < track.count && track.starts[index] < this.to && x < right;) {
      const activity = track.activity(index), start = Math.max(this.xAt(track.starts[index]), x), end = this.xAt(track.ends[index]);
      const colour = track.device === null ? Timeline.hostColours[activity] ?? "#98a2ae" : deviceColour(track.device);
      const inset = activity === "compute" ? 1 : 3;
      if (end - start >= 2) {
        pen.globalAlpha = activity === "compute" ? 1 : 0.75;
        this.box(colour, start, top + inset, end - start - (end - start > 4 ? 1 : 0.3), row - 2 * inset);
        pen.globalAlpha = 1;
        if (end - start > 24) this.write("#fff", trace.names[track.field(index, 2)], start + 3, top + row / 2, end - start - 7);
        x = end;
        ++index;
      } else {
        const time = this.from + (start - left) * pixel;
        pen.globalAlpha = 0.3 + 0.7 * track.busy(time, time + pixel) / pixel;
        this.box(colour, start, top + inset, 1, row - 2 * inset);
        x = start + 1;
        index = Math.max(index + 1, track.firstEndingAfter(time + pixel));
      }
    }
    pen.globalAlpha = 1;
  }

  /// Each device has an equal band of the first chart, so a full chart means that all were busy.
  drawCharts(top) {
    const {chart, gap, bin} = Timeline, band = chart / this.computing.length;
    ["use of each device", "share of the work-items"].forEach((title, index) => {
      this.box(this.ink("shade"), this.left, top + index * (chart + gap), this.width, chart);
      this.write(this.ink("ink"), title, 0, top + index * (chart + gap) + chart / 2, this.left - 10);
    });
    for (let x = this.left; x < this.left + this.width; x += bin) {
      const {uses, shares} = this.bin(x);
      let y = top + chart + gap;
      this.computing.forEach((track, index) => {
        this.box(deviceColour(track.device), x, top + (index + 1 - uses[index]) * band, bin, uses[index] * band);
        this.box(deviceColour(track.device), x, y, bin, shares[index] * chart);
        y += shares[index] * chart;
      });
    }
  }
}
