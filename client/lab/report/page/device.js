/* The lanes of a device: its occupancy, and which queue is on which CU. */
import { Surface } from "./canvas.js";
import { colourOf, element, fill, laneRow } from "./dom.js";
import { counted, dotted, multiplesBetween } from "./format.js";
import { fitting, partOf } from "./occupancy.js";
import { entryFor } from "./spans.js";

const MARGIN = 5;
const OCCUPANCY_HEIGHT = 48;
const MAP_HEIGHTS = { masks: 72, blocks: 270, tallest: 9000 };

/* Stacks the queues, with the most urgent at the bottom. They share any excess in proportion. */
function paintOccupancy(frame, device) {
  const perColumn = () => new Float32Array(frame.width);
  const [claimed, excess, stacked] = [perColumn(), perColumn(), perColumn()];
  const layers = new Map();
  const height = frame.height - 2 * MARGIN;

  for (const share of device.shares) {
    frame.columns(share.spans, (x) => {
      const part = frame.cover(share.spans, x) * partOf(device, share);

      entryFor(layers, share.queue, perColumn)[x] += part;
      claimed[x] += part;
    });
  }
  for (const { spans, part } of device.excess) {
    frame.columns(spans, (x) => {
      excess[x] += frame.cover(spans, x) * part;
    });
  }
  frame.grid();
  frame.use("grid", 0.7);
  frame.box(0, frame.width, MARGIN, height);
  for (const [queue, parts] of layers) {
    frame.use(colourOf(queue));
    parts.forEach((part, x) => {
      const tall = part * fitting(claimed[x], excess[x]) * height;

      stacked[x] += tall;
      if (tall) frame.box(x, x + 1, MARGIN + height - stacked[x], tall);
    });
  }
}

function occupancyLane(device) {
  const surface = new Surface(OCCUPANCY_HEIGHT + 2 * MARGIN, (frame) =>
    paintOccupancy(frame, device),
  );
  const several = device.run.devices.length > 1;
  const about = dotted([
    several && `device ${device.index}`,
    device.cus ? `of ${counted(device.cus, "CU")}` : "of all CUs",
  ]);
  const find = (time) => ({
    device,
    from: time - surface.frame.pixelNs / 2,
    to: time + surface.frame.pixelNs / 2,
  });

  return { row: laneRow("Occupancy", about, surface.canvas), surface, find };
}

/* The map: a row for each CU, split among the blocks that are on it at once. */

const cuHeightIn = (height, device) => (height - 2 * MARGIN) / device.cus;

/* Where a CU's blocks would be too thin to see, each queue's are drawn as one row. */
const showsRows = (frame, device, share) =>
  share.rows && cuHeightIn(frame.height, device) >= 2 * device.rowCount;

function paintShare(frame, device, share) {
  const cuHeight = cuHeightIn(frame.height, device);
  const colour = colourOf(share.queue);

  for (const { first, count } of share.cus ? share.cus.ranges : [{ first: 0, count: device.cus }]) {
    const top = MARGIN + first * cuHeight;
    const room = count * cuHeight - (cuHeight >= 12 ? 2 : Number(cuHeight >= 4));

    if (!showsRows(frame, device, share)) {
      frame.bars(share.spans, top, room, colour, { alpha: 0.75 });
      continue;
    }
    for (const [row, spans] of share.rows) {
      const height = room / device.rowCount;

      frame.bars(spans, top + row * height, height - (height >= 4), colour);
    }
  }
}

function cuNumbers(device, height) {
  const cuHeight = cuHeightIn(height, device);
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(16 / cuHeight)));
  const number = (cu) =>
    element("small", { style: `top: ${MARGIN + (cu + 0.5) * cuHeight}px` }, String(cu));

  return multiplesBetween(step, 0, device.cus - 1).map(number);
}

function paintMap(frame, device) {
  const cuHeight = cuHeightIn(frame.height, device);

  frame.grid();
  for (let cu = 1; cuHeight >= 12 && cu <= device.cus; cu++)
    frame.box(0, frame.width, MARGIN + cu * cuHeight - 1, 1);
  for (const share of [...device.mapped].reverse()) paintShare(frame, device, share);
}

function findOnMap(device, frame, time, y) {
  const place = (y - MARGIN) / cuHeightIn(frame.height, device);
  const has = ({ first, count }) => place >= first && place < first + count;

  for (const share of device.mapped) {
    const { queue, cus, spans, rows } = share;

    if (cus && !cus.ranges.some(has)) continue;

    const there = showsRows(frame, device, share)
      ? rows.get(Math.floor((place % 1) * device.rowCount))
      : spans;
    const owner = there ? there.ownerAt(time, frame.pixelNs) : -1;

    if (owner >= 0) return rows ? { queue, block: owner } : { queue, job: owner };
  }
  return null;
}

function mapLane(device, view) {
  const rows = device.rowCount;
  const fit = (room, cuHeight) =>
    Math.min(cuHeight, Math.floor(room / device.cus) || room / device.cus) * device.cus +
    2 * MARGIN;
  const usual = fit(rows ? MAP_HEIGHTS.blocks : MAP_HEIGHTS.masks, Math.max(28, 5 * rows + 2));
  const tall = fit(MAP_HEIGHTS.tallest, 5 * Math.max(rows, 1) + 2);
  const surface = new Surface(usual, (frame) => paintMap(frame, device));
  const ruler = element("div", { class: "ruler" }, cuNumbers(device, usual));
  const onclick = () => {
    surface.resize(surface.height === usual ? tall : usual);
    toggle.textContent = surface.height === usual ? "taller" : "shorter";
    fill(ruler, cuNumbers(device, surface.height));
    view.change({});
  };
  const toggle = element("button", { class: "quiet link", onclick }, "taller");
  const about = [rows ? "on their CUs" : "as granted", tall > usual && [" · ", toggle]];
  const row = laneRow(rows ? "Blocks" : "CUs", about, surface.canvas);

  row.classList.add("map");
  row.append(ruler);
  return { row, surface, find: (time, y) => findOnMap(device, surface.frame, time, y) };
}

export function deviceLanes(device, view) {
  if (device.shares.length === 0) return [];
  return [
    occupancyLane(device),
    ...(device.mapped.some((share) => share.cus) ? [mapLane(device, view)] : []),
  ];
}
