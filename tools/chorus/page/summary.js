// The parts of the page that are text. Strings from the trace only ever become text nodes.

const byId = id => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const swatch = colour => element("span", {className: "swatch", style: `background: ${colour}`});

function fillTable(table, headings, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map(cell => element(tag, {}, ...[cell].flat())));
  table.replaceChildren(line("th", headings), ...rows.map(cells => line("td", cells)));
}

function showAccount(run) {
  const lossColours = ["#c8506b", "#e08a1e", "#8a67c7", "#2aa5b0", "#a07850", "#8d9a2f", "#2f7ed8", "#98a2ae"];
  const parts = [{name: "ideal scaling", time: run.ideal, colour: "#3a9d6b"},
                 ...run.losses.map((loss, rank) => ({...loss, colour: lossColours[rank]}))]
      .filter(part => part.time >= run.elapsed / 200);
  byId("account").replaceChildren(...parts.map(part =>
      element("div", {title: part.name, style: `flex: ${part.time}; background: ${part.colour}`})));
  byId("causes").replaceChildren(...parts.map(part =>
      element("span", {}, swatch(part.colour), `${part.name}: ${percent(part.time, run.elapsed)}, ${duration(part.time)}`)));
  byId("advice").replaceChildren(...run.advice.map(({heading, text}) => element("p", {}, element("b", {}, heading), " ", text)));
}

function bandwidth({count, achieved, measured}) {
  if (count === 0) return "none";
  return [`${bytes(count)} at ${rate(achieved)}, of ${rate(measured)}`, element("meter", {value: achieved / (measured || 1)})];
}

function showRun(run) {
  document.title = byId("title").textContent = run.title;
  byId("note").textContent = run.note;
  showAccount(run);
  const items = run.devices.reduce((sum, device) => sum + device.items, 0);
  fillTable(byId("devices"), ["Device", "Busy", "Work-items", "Power", "Uploads: achieved, of measured", "Downloads"],
            run.devices.map((device, index) => [
              [swatch(deviceColour(index)), device.name], percent(device.busy, run.elapsed), percent(device.items, items),
              (device.guessed ? "about " : "") + percent(device.power, 1), bandwidth(device.up), bandwidth(device.down)]));
  fillTable(byId("kernels"), ["Kernel", "Device time", "Launches", "Split", "Whole", "Dealt in turn", "Strategy", "Why any stayed whole"],
            run.kernels.map(kernel => [kernel.name, duration(kernel.time), kernel.launches, kernel.split, kernel.whole,
                                       kernel.launches - kernel.split - kernel.whole,
                                       kernel.strategy, kernel.whole > 0 ? kernel.reason : ""]));
  timeline.show(run);
}

const trace = JSON.parse(byId("data").textContent);
const timeline = new Timeline(byId("timeline"), byId("details"));
byId("fit").addEventListener("click", () => timeline.look(...timeline.whole));
byId("runs").append(...trace.runs.map((run, index) => element("option", {}, `${index + 1}. ${run.title}`)));
byId("runs").hidden = trace.runs.length === 1;
byId("runs").addEventListener("change", event => showRun(trace.runs[event.target.selectedIndex]));
showRun(trace.runs[0]);
