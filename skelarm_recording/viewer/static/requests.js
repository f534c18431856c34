// Talking to the server.

export async function request(route, parameters = {}) {
  let response;
  try {
    response = await fetch(`api/${route}?${new URLSearchParams(parameters)}`);
  } catch {
    throw new Error('The server does not answer.');
  }
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Fetch what encode_rows wrote, with data, ref and meta each as a list of columns. */
export async function requestRows(route, parameters) {
  const buffer = await (await request(route, parameters)).arrayBuffer();
  let offset = 4 + new DataView(buffer).getUint32(0, true);
  const result = JSON.parse(new TextDecoder().decode(buffer.slice(4, offset)));
  const rows = result.end - result.start;
  ['data', 'ref', 'meta'].forEach((name, which) => {
    const Type = result.dtypes[which] === '<f8' ? Float64Array : Float32Array;
    const width = result.cols[which];
    const flat = new Type(buffer.slice(offset, offset + rows * width * Type.BYTES_PER_ELEMENT));
    offset += flat.byteLength;
    result[name] = Array.from({ length: width }, (_, column) => {
      const values = new Float64Array(rows);
      for (let row = 0; row < rows; row++) values[row] = flat[row * width + column];
      return values;
    });
  });
  return result;
}

/** Wrap a task so that calls made while it runs become one more run, not a queue. */
export function coalesced(task, onError) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    while (again) {
      again = false;
      await task().catch(onError);
    }
    running = false;
  };
}
