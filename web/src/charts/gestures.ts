// Turns drags, pinches, the wheel and keys into zooming and panning.

export interface Movable {
  /** By a factor of the range's length, around a point that many pixels from the left. */
  zoom: (factor: number, x?: number) => void;
  pan: (pixels: number) => void;
  reset: () => void;
  click: (event: MouseEvent) => void;
  hover: (event: MouseEvent) => void;
}

const KEY_ZOOM = 1.6;
const KEY_PAN = 120;
const KEY_SCROLL = 60;
const LEAST_DRAG = 4;

function listenForPointers(element: HTMLElement, chart: Movable): void {
  const pointers = new Map<number, PointerEvent>();
  let travelled = 0;
  element.onpointerdown = (event) => {
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, event);
  };
  element.onpointermove = (event) => {
    const before = event.buttons ? pointers.get(event.pointerId) : undefined;
    if (!before) {
      pointers.delete(event.pointerId);
      chart.hover(event);
      return;
    }
    pointers.set(event.pointerId, event);
    travelled += Math.hypot(event.clientX - before.clientX, event.clientY - before.clientY);
    if (travelled < LEAST_DRAG) return;
    element.setPointerCapture(event.pointerId);
    const other = [...pointers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
    if (other) {
      const spread = ({ clientX }: PointerEvent) => Math.max(Math.abs(clientX - other.clientX), 20);
      chart.zoom(
        spread(before) / spread(event),
        other.clientX - element.getBoundingClientRect().left,
      );
    } else {
      chart.pan(before.clientX - event.clientX);
      element.scrollTop += before.clientY - event.clientY;
    }
  };
  element.onpointerup = element.onpointercancel = ({ pointerId }) => pointers.delete(pointerId);
  element.onclick = (event) => {
    if (travelled < LEAST_DRAG) chart.click(event);
  };
}

function takeWheel(element: HTMLElement, chart: Movable, event: WheelEvent): void {
  const unit = event.deltaMode ? 30 : 1;
  if (event.ctrlKey || event.metaKey) {
    // A pinch on a touchpad comes as small turns of the wheel, with Ctrl.
    const turn = Math.max(Math.min(event.deltaY * unit, 40), -40);
    chart.zoom(Math.exp(turn / 100), event.clientX - element.getBoundingClientRect().left);
  } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    chart.pan(event.deltaX * unit);
  } else {
    return;
  }
  event.preventDefault();
}

function takeKey(element: HTMLElement, chart: Movable, event: KeyboardEvent): void {
  const { key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (["+", "=", "w"].includes(key)) chart.zoom(1 / KEY_ZOOM);
  else if (["-", "s"].includes(key)) chart.zoom(KEY_ZOOM);
  else if (["ArrowLeft", "a"].includes(key)) chart.pan(-KEY_PAN);
  else if (["ArrowRight", "d"].includes(key)) chart.pan(KEY_PAN);
  else if (key === "ArrowUp" || key === "ArrowDown")
    element.scrollTop += key === "ArrowUp" ? -KEY_SCROLL : KEY_SCROLL;
  else if (key === "Escape") chart.reset();
  else return;
  event.preventDefault();
}

export function listenForGestures(element: HTMLElement, chart: Movable): void {
  element.classList.add("movable");
  listenForPointers(element, chart);
  element.addEventListener("wheel", (event) => takeWheel(element, chart, event), {
    passive: false,
  });
  element.onkeydown = (event) => takeKey(element, chart, event);
}
