import { ask, run, SetupError, say } from './commands.js';
import { setUpKind } from './kubernetes.js';

/**
 * Builds the image, makes the three-zone cluster unless it exists, and loads the image onto its nodes.
 * The cluster becomes the current context of the file that KUBECONFIG names.
 * @param {string} name
 * @returns {string} the image's tag, which changes with its content so that pods are replaced when it does
 */
export function startKind(name) {
  setUpKind();
  say('building the image');
  run(['docker', 'build', '--tag', 'tranche:dev', '.']);
  const id = ask(['docker', 'image', 'inspect', '--format', '{{.Id}}', 'tranche:dev'])?.match(/[0-9a-f]{12}/)?.[0];
  if (!id)
    throw new SetupError(
      "docker built tranche:dev but does not list it: use the builder that 'docker buildx use default' picks",
    );
  const tag = `dev-${id}`;
  run(['docker', 'tag', 'tranche:dev', `tranche:${tag}`]);

  const exists = ask(['kind', 'get', 'clusters'])?.split('\n').includes(name);
  if (exists) run(['kind', 'export', 'kubeconfig', '--name', name]);
  else run(['kind', 'create', 'cluster', '--name', name, '--config', 'e2e/kubernetes/kind.yaml', '--wait', '5m']);
  run(['kind', 'load', 'docker-image', `tranche:${tag}`, '--name', name]);
  // kind waits only for the control plane, and a group placed before a worker is ready would miss its zone.
  run(['kubectl', '--context', `kind-${name}`, 'wait', '--for=condition=Ready', 'nodes', '--all', '--timeout=5m']);
  return tag;
}
