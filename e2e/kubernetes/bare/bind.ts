import { dirname } from 'node:path';

/** bubblewrap's arguments for one bind mount. The directories above it are named, or only root could enter them. */
export function bind(source: string, target: string, access: 'read' | 'write' = 'read'): string[] {
  return ['--dir', dirname(target), access === 'read' ? '--ro-bind' : '--bind', source, target];
}
