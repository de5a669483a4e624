// Appended to a page, it acts as a user would, and leaves what it saw in the element `seen`.
{
  const canvas = byId("timeline"), box = canvas.getBoundingClientRect();
  let rectangles = 0;
  const fill = timeline.pen.fillRect.bind(timeline.pen);
  timeline.pen.fillRect = (...sides) => { ++rectangles; fill(...sides); };
  byId("fit").click();
  const seen = {rectangles, injected: "injected" in window, images: document.images.length,
                kernels: byId("kernels").textContent, title: document.title};

  const before = timeline.to - timeline.from;
  for (let press = 0; press < 14; ++press) canvas.dispatchEvent(new KeyboardEvent("keydown", {key: "+"}));
  seen.zoom = before / (timeline.to - timeline.from);
  canvas.dispatchEvent(new PointerEvent("pointermove", {
    clientX: box.left + timeline.left + timeline.width / 3, clientY: box.top + Timeline.axis + Timeline.row / 2}));
  seen.details = byId("details").hidden ? "" : byId("details").textContent;
  document.body.replaceChildren(element("pre", {id: "seen"}, JSON.stringify(seen).replace(/[<>&]/g, c => `\\u00${c.charCodeAt(0).toString(16)}`)));
}
