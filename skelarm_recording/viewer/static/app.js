// Opens what the server shows: a run, or a folder's list of runs.

import { byId } from './dom.js';
import { showFolder } from './folder.js';
import { requestDescription, watchServer } from './requests.js';
import { showRun } from './run_page.js';
import { fail } from './status.js';

byId('back').hidden = !location.search;
watchServer();
try {
  const description = await requestDescription();
  document.title = description.title;
  byId('title').textContent = description.title;
  document.body.className = description.folder ? 'listing' : '';
  if (description.folder) await showFolder();
  else showRun(description);
} catch (error) {
  if (document.body.className === 'opening') byId('title').textContent = 'Not opened';
  fail(error);
}
