// The JSON documents that follow the page in its file. src/cli/html/ writes them.

const loaded = new Map<string, Promise<unknown>>();

const elementOf = (name: string) => document.getElementById(`part-${name}`);

async function unpack(name: string): Promise<unknown> {
  const element = elementOf(name);
  if (!element) throw new Error(`The file is cut off: its part "${name}" is missing.`);
  try {
    const text = atob(element.textContent);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return await new Response(stream).json();
  } catch (cause) {
    const problem =
      typeof DecompressionStream === "undefined"
        ? "This browser is too old to unpack the report."
        : `The file is cut off or damaged, in its part "${name}".`;
    throw new Error(problem, { cause });
  }
}

export function load<Part>(name: string): Promise<Part> {
  if (!loaded.has(name)) loaded.set(name, unpack(name));
  return loaded.get(name) as Promise<Part>;
}

export async function loadIfPresent<Part>(name: string): Promise<Part | undefined> {
  return elementOf(name) ? load<Part>(name) : undefined;
}
